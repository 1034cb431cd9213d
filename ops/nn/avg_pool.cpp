// The mean of a rectangle is the mean of its rows' means, so average pooling is a map along each axis.
#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// Bin j covers floor(j whole / out) up to ceil((j + 1) whole / out); bins may overlap. The input is the `in` positions
/// from `first` on.
struct AdaptiveBins {
  int64_t in, out, first, whole;

  DYSEG_HD Range bin(int64_t j) const { return {j * whole / out, ((j + 1) * whole + out - 1) / out}; }
  DYSEG_HD Range sources(int64_t j) const {
    return {std::max<int64_t>(bin(j).begin - first, 0), std::min(bin(j).end - first, in)};
  }
  DYSEG_HD Range readers(int64_t k) const {
    return {(first + k) * out / whole, ((first + k + 1) * out + whole - 1) / whole};
  }
  DYSEG_HD float weight(int64_t j, int64_t /*k*/) const { return 1 / static_cast<float>(bin(j).end - bin(j).begin); }
};

struct WindowMeans : SlidingWindows {
  DYSEG_HD float weight(int64_t j, int64_t /*k*/) const {
    const Range window = sources(j);
    return 1 / static_cast<float>(window.end - window.begin);
  }
};

Tensor record_adaptive(const Tensor& x, Size2 bins, const Part& part) {
  const Op op("adaptive_avg_pool2d", {x}, {{"bins_h", bins.height}, {"bins_w", bins.width}});
  check_part(x, part);
  DYSEG_CHECK(bins.height > 0 && bins.width > 0, "the bins must be positive, got {} x {}", bins.height, bins.width);
  return record_plane_map<AdaptiveBins>(op, x, {x.size(2), bins.height, part.box.top, part.whole.height},
                                        {x.size(3), bins.width, part.box.left, part.whole.width});
}

}  // namespace

Tensor keeping_type::avg_pool2d(const Tensor& x, const PoolOptions& options) {
  const Op op("avg_pool2d", {x}, pool_attributes(options));
  const Size2 plane = pooled_plane(x, options);
  return record_plane_map<WindowMeans>(
      op, x, {{x.size(2), plane.height, options.kernel.height, options.stride.height, options.padding.height}},
      {{x.size(3), plane.width, options.kernel.width, options.stride.width, options.padding.width}});
}

Tensor keeping_type::adaptive_avg_pool2d(const Tensor& x, Size2 bins) {
  return record_adaptive(x, bins, Part::all_of(x.rank() == 4 ? x.plane() : Size2()));
}

Tensor avg_pool2d(const Tensor& x, const PoolOptions& options) {
  return keeping_type::avg_pool2d(to_float32(x), options);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2 bins) {
  return keeping_type::adaptive_avg_pool2d(to_float32(x), bins);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2 bins, const Part& part) {
  return record_adaptive(to_float32(x), bins, part);
}

}  // namespace dyseg
