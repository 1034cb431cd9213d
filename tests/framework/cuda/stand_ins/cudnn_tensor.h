#pragma once

#include <array>
#include <bit>
#include <vector>

#include <cudnn.h>

#include "stand_in.h"

namespace stand_in {

/// A described tensor, bound to memory.
struct View {
  using Index = std::array<int64_t, 4>;

  int64_t count() const { return extents[0] * extents[1] * extents[2] * extents[3]; }
  /// From the first element to the last, gaps included.
  int64_t span() const {
    int64_t last = 0;
    for (int axis = 0; axis < 4; ++axis) last += (extents[axis] - 1) * strides[axis];
    return last + 1;
  }
  int64_t element_bytes() const { return type == CUDNN_DATA_BFLOAT16 ? 2 : 4; }

  /// The first `rows` of one image.
  View part(int64_t image, int64_t rows) const {
    return {{1, extents[1], rows, extents[3]},
            strides,
            type,
            static_cast<char*>(data) + image * strides[0] * element_bytes()};
  }

  View bound_to(const void* pointer, size_t alignment = 1) const {
    require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16 || type == CUDNN_DATA_INT32,
            "the data type is not supported");
    require_device_memory(pointer, span() * element_bytes(), alignment);
    const Index channels_first{extents[1] * extents[2] * extents[3], extents[2] * extents[3], extents[3], 1};
    return {extents, faults().swaps_strides ? channels_first : strides, type, const_cast<void*>(pointer)};
  }

  /// In N, C, H, W order.
  std::vector<float> load() const {
    std::vector<float> values(count());
    visit([&](int64_t i, int64_t at) {
      values[i] = type == CUDNN_DATA_FLOAT ? static_cast<float*>(data)[at]
                                           : std::bit_cast<float>(uint32_t{static_cast<uint16_t*>(data)[at]} << 16);
    });
    return values;
  }

  /// alpha * values + beta * what is there, which is not read if beta is 0.
  void store(const std::vector<float>& values, float alpha, float beta) const {
    const std::vector<float> before = beta == 0 ? std::vector<float>(values.size()) : load();
    visit([&](int64_t i, int64_t at) {
      const float value = alpha * values[i] + beta * before[i];
      const auto bits = std::bit_cast<uint32_t>(value);
      if (type == CUDNN_DATA_FLOAT) static_cast<float*>(data)[at] = value;
      if (type != CUDNN_DATA_FLOAT)
        static_cast<uint16_t*>(data)[at] = static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    });
  }

  template <class Visitor>
  void visit(const Visitor& visitor) const {
    const auto [batch, channels, height, width] = extents;
    for (int64_t row = 0; row < batch * channels * height; ++row) {
      const int64_t first =
          row / height / channels * strides[0] + row / height % channels * strides[1] + row % height * strides[2];
      for (int64_t x = 0; x < width; ++x) visitor(row * width + x, first + x * strides[3]);
    }
  }

  Index extents = {}, strides = {};
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  void* data = nullptr;
};

}  // namespace stand_in

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  cudaStream_t stream = nullptr;
};
