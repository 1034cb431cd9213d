#pragma once

#include <dyseg/ops/ops.h>

namespace dyseg {

/// One output of a segmentation model, before its last resize. What consumes it can then do without the full-size map.
struct Logits {
  Tensor coarse;
  Tensor image;  ///< Gives the full size.
  bool align_corners = false;

  /// Float32, as a loss needs it.
  Tensor full_size() const { return resize_like(to_float32(coarse), image, align_corners); }
};

/// As on logits.full_size(), which is never stored.
Tensor cross_entropy(const Logits& logits, const Tensor& labels, const Tensor& class_weights = {},
                     int32_t ignore_index = 255);
Tensor argmax(const Logits& logits);

}  // namespace dyseg
