#include <dyseg/ops/axis_map.h>
#include <dyseg/ops/checks.h>

namespace dyseg {
namespace {

Tensor record_resize(const Op& op, const Tensor& x, Size2 size, bool align_corners) {
  check_feature_map(x);
  DYSEG_CHECK(size.height > 0 && size.width > 0, "the size must be positive, got {} x {}", size.height, size.width);
  return record_plane_map(op, x, LinearTaps::between(x.size(2), size.height, align_corners),
                          LinearTaps::between(x.size(3), size.width, align_corners));
}

}  // namespace

Tensor resize(const Tensor& x, Size2 size, bool align_corners) {
  const Op op("resize", {x}, {{"height", size.height}, {"width", size.width}, {"align_corners", align_corners}});
  return record_resize(op, x, size, align_corners);
}

Tensor resize_like(const Tensor& x, const Tensor& reference, bool align_corners) {
  const Op op("resize_like", {x, reference}, {{"align_corners", align_corners}});
  DYSEG_CHECK(reference.rank() >= 2, "the reference {} has no height and width", reference.shape());
  return record_resize(op, x, reference.plane(), align_corners);
}

}  // namespace dyseg
