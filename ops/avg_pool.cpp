// The mean of a rectangle is the mean of its rows' means, so average pooling is a map along each axis.
#include <dyseg/ops/axis_map.h>
#include <dyseg/ops/checks.h>

namespace dyseg {
namespace {

/// Bin j covers floor(j in / out) up to ceil((j + 1) in / out); bins may overlap.
struct AdaptiveBins {
  int64_t in, out;
  DYSEG_HD Range sources(int64_t j) const { return {j * in / out, ((j + 1) * in + out - 1) / out}; }
  DYSEG_HD Range readers(int64_t k) const { return {k * out / in, ((k + 1) * out + in - 1) / in}; }
};

template <class Windows>
struct Mean : Windows {
  DYSEG_HD float weight(int64_t j, int64_t /*k*/) const {
    const Range window = this->sources(j);
    return 1 / static_cast<float>(window.end - window.begin);
  }
};

}  // namespace

Tensor avg_pool2d(const Tensor& x, const PoolOptions& options) {
  const Op op("avg_pool2d", {x}, pool_attributes(options));
  const Size2 plane = pooled_plane(x, options);
  return record_plane_map<Mean<SlidingWindows>>(
      op, x, {{x.size(2), plane.height, options.kernel.height, options.stride.height, options.padding.height}},
      {{x.size(3), plane.width, options.kernel.width, options.stride.width, options.padding.width}});
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2 bins) {
  const Op op("adaptive_avg_pool2d", {x}, {{"bins_h", bins.height}, {"bins_w", bins.width}});
  check_feature_map(x);
  DYSEG_CHECK(bins.height > 0 && bins.width > 0, "the bins must be positive, got {} x {}", bins.height, bins.width);
  return record_plane_map<Mean<AdaptiveBins>>(op, x, {{x.size(2), bins.height}}, {{x.size(3), bins.width}});
}

}  // namespace dyseg
