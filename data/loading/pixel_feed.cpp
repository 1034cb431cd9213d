#include <dyseg/data/loading/pixel_feed.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {

PixelFeed::PixelFeed(const Transforms& transforms, int64_t channels, Device device) : device_(device) {
  if (const auto normalization = transforms.final_normalization(channels)) {
    mean_ = from_vector({channels}, normalization->mean, device);
    deviation_ = from_vector({channels}, normalization->deviation, device);
  }
}

Tensor PixelFeed::operator()(const Tensor& pixels) const {
  const Tensor moved = pixels.to(device_);
  return mean_.defined() ? normalize_pixels(moved, mean_, deviation_) : cast(moved, DType::Float32);
}

}  // namespace dyseg
