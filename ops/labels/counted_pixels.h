#pragma once

#include <dyseg/ops/ops.h>

namespace dyseg {

/// Float [N, 1, H, W]: 1 where the label is not `ignore_index`, else 0.
Tensor counted_pixels(const Tensor& labels, int32_t ignore_index);

/// `labels`, ignored wherever the uint8 mask `kept` is 0.
Tensor labels_where(const Tensor& kept, const Tensor& labels, int32_t ignore_index);

/// A mean over the counted pixels of one or more maps, and of all ranks. Of no pixels it is zero.
class PixelMean {
 public:
  /// Both have one shape.
  PixelMean& add(const Tensor& values, const Tensor& counted);
  Tensor value() const;

 private:
  Tensor total_, count_;
};

}  // namespace dyseg
