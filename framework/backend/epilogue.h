#pragma once

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// The parts of an epilogue that cuDNN does within the convolution.
struct Fusion {
  bool accumulates = false;  ///< Adds to what the result holds.
  bool adds = false, shifts = false, relu = false;

  auto operator<=>(const Fusion&) const = default;
};

/// What follows a convolution: y = relu(y * scale + shift + addend). Each part is optional. A back end that applies it
/// while the result is still in the cache saves a pass over memory.
struct Epilogue {
  Tensor scale = {}, shift = {};  ///< [C]
  Tensor addend = {};             ///< Of y's shape. On a GPU's tuned path, a data gradient's may be the result itself.
  bool relu = false;

  bool empty() const { return !scale.defined() && !shift.defined() && !addend.defined() && !relu; }
  /// As a pass of its own, in place.
  void apply(const Tensor& y) const;
  /// All of it if cuDNN knows the pattern, else nothing.
  Fusion fusion_into(const Tensor& y) const;
};

/// The epilogue on the CPU's plain pointers, for one value or a vector of them.
struct EpilogueKernel {
  EpilogueKernel(const Epilogue& epilogue, int64_t channel_count)
      : scale(values_of(epilogue.scale)),
        shift(values_of(epilogue.shift)),
        addend(values_of(epilogue.addend)),
        relu(epilogue.relu),
        channels(channel_count) {}

  template <class Value>
  Value operator()(Value y, int64_t pixel, int64_t channel) const {
    if (scale != nullptr) y *= read<Value>(scale + channel);
    if (shift != nullptr) y += read<Value>(shift + channel);
    if (addend != nullptr) y += read<Value>(addend + pixel * channels + channel);
    return relu ? (y < 0 ? 0 : y) : y;
  }

  template <class Value>
  static Value read(const float* from) {
    Value value;
    memcpy(&value, from, sizeof value);
    return value;
  }

  const float *scale, *shift, *addend;
  bool relu;
  int64_t channels;

 private:
  static const float* values_of(const Tensor& tensor) { return tensor.defined() ? tensor.data() : nullptr; }
};

}  // namespace dyseg
