#include <cmath>

#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

Tensor record_resize(const Op& op, const Tensor& x, Size2 size, bool align_corners) {
  check_resize(x, size);
  return record_plane_map(op, x, LinearTaps::between(x.size(2), size.height, align_corners),
                          LinearTaps::between(x.size(3), size.width, align_corners));
}

Reach resize_reach(const OpCall& call) {
  const bool corners = call.attributes.flag("align_corners");
  const Size2 from = plane_of(call.inputs[0]);
  const Size2 to = plane_of(call.output);
  const auto source = [=](size_t input, const Box& box) {
    return std::optional(input == 0 ? resize_source(from, {box, to}, corners) : Box{});
  };
  return {Reach::Kind::Local, source, [=](const Tensors& sources, const Box& box) {
            return resize_part(sources[0], {resize_source(from, {box, to}, corners), from}, {box, to}, corners);
          }};
}

Array exact_resize(const Arrays& in, const Attributes& a) {
  const Shape to = with_plane(in[0].shape, in.size() > 1 ? plane_of(in[1].shape) : resized_plane(a));
  const bool corners = a.flag("align_corners");
  Array y = in[0];
  for (const int axis : {2, 3}) {
    y = exact::generate(y.shape.with(axis, to[axis]), [&](const Index& i) {
      const double position = std::max(0.0, exact_position(i[axis], y.shape[axis], to[axis], corners));
      const auto cell = [&](int step) {
        return y.at(i, axis, std::min(static_cast<int64_t>(position) + step, y.shape[axis] - 1));
      };
      return std::lerp(cell(0), cell(1), position - std::floor(position));
    });
  }
  return y;
}

const DescribedOp kResize({
    .name = "resize",
    .run = [](const Tensors& in,
              const Attributes& a) { return resize(in[0], resized_plane(a), a.flag("align_corners")); },
    .reach = resize_reach,
    .onnx = [](const OpCall& call, OnnxWriter& out) { return resize_form("linear", call, out); },
    .cases = resize_cases,
    .reference = exact_resize,
});

const DescribedOp kResizeLike({
    .name = "resize_like",
    .run = [](const Tensors& in, const Attributes& a) { return resize_like(in[0], in[1], a.flag("align_corners")); },
    .reach = resize_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return resize_form("linear", call, out, out.extents(out.inputs[1], {-2, -1}));
        },
    .cases =
        [] {
          OpCases cases;
          for (const bool corners : {false, true}) {
            for (const Shape& x : {Shape{2, 5, 1, 1}, {2, 16, 3, 4}})
              cases.push_back({{{x}, {{1, 1, 7, 9}, Drawn::Fixed}}, {{"align_corners", corners}}});
          }
          return cases;
        },
    .reference = exact_resize,
});

}  // namespace

Tensor resize(const Tensor& x, Size2 size, bool align_corners) {
  const Op op(kResize, {x}, resize_attributes(size, align_corners));
  return record_resize(op, x, size, align_corners);
}

Tensor resize_like(const Tensor& x, const Tensor& reference, bool align_corners) {
  const Op op(kResizeLike, {x, reference}, {{"align_corners", align_corners}});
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
