#pragma once

#include <dyseg/data/transforms/transform.h>

namespace dyseg {

/// Takes stacked pixels to a device, and applies there the normalization that the transforms left over.
class PixelFeed {
 public:
  PixelFeed(const Transforms& transforms, int64_t channels, Device device);

  /// Float [N, C, H, W].
  Tensor operator()(const Tensor& pixels) const;

 private:
  Device device_;
  Tensor mean_, deviation_;  // Undefined if the transforms do not end in a normalization.
};

}  // namespace dyseg
