#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/internal_ops.h>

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
  if (is_bfloat16(x)) return resize(to_float32(x), size, align_corners);
  const Op op("resize", {x}, {{"height", size.height}, {"width", size.width}, {"align_corners", align_corners}});
  return record_resize(op, x, size, align_corners);
}

Tensor resize_like(const Tensor& x, const Tensor& reference, bool align_corners) {
  if (is_bfloat16(x)) return resize_like(to_float32(x), reference, align_corners);
  const Op op("resize_like", {x, reference}, {{"align_corners", align_corners}});
  DYSEG_CHECK(reference.rank() >= 2, "the reference {} has no height and width", reference.shape());
  return record_resize(op, x, reference.plane(), align_corners);
}

Box resize_source(Size2 from, const Part& to, bool align_corners) {
  const auto rows = LinearTaps::between(from.height, to.whole.height, align_corners);
  const auto columns = LinearTaps::between(from.width, to.whole.width, align_corners);
  return Box::between({rows.sources(to.box.top).begin, columns.sources(to.box.left).begin},
                      {rows.sources(to.box.bottom() - 1).end, columns.sources(to.box.right() - 1).end});
}

Tensor resize_part(const Tensor& x, const Part& from, const Part& to, bool align_corners) {
  const Op op("resize_part", {x}, {{"align_corners", align_corners}});
  check_part(x, from);
  const Box needed = resize_source(from.whole, to, align_corners);
  DYSEG_CHECK(!to.box.empty() && (needed & from.box) == needed, "input {} does not cover what the result reads",
              x.shape());
  const auto rows = LinearTaps::between(from.whole.height, to.whole.height, align_corners);
  const auto columns = LinearTaps::between(from.whole.width, to.whole.width, align_corners);
  return record_plane_map(op, x, rows.part(from.box.top, from.box.height, to.box.top, to.box.height),
                          columns.part(from.box.left, from.box.width, to.box.left, to.box.width));
}

}  // namespace dyseg
