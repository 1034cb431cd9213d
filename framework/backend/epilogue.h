#pragma once

#include <dyseg/framework/backend/curve.h>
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
  Curve curve = Curve::None;  ///< Comes last. Only where Backend::applies_curves().

  bool empty() const {
    return !scale.defined() && !shift.defined() && !addend.defined() && !relu && curve == Curve::None;
  }
  /// As a pass of its own, in place.
  void apply(const Tensor& y) const;
  /// All of it if cuDNN knows the pattern, else nothing.
  Fusion fusion_into(const Tensor& y) const;
};

}  // namespace dyseg
