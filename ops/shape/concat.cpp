#include <algorithm>

#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/strided_copy.h>

namespace dyseg {
namespace {

Array exact_concat(const Arrays& parts, const Attributes& a) {
  const int axis = a.axis();
  int64_t extent = 0;
  for (const Array& part : parts) extent += part.shape[axis];
  return exact::generate(parts[0].shape.with(axis, extent), [&](const Index& i) {
    int64_t position = i[parts[0].slot(axis)];
    auto part = parts.begin();
    for (; position >= part->shape[axis]; ++part) position -= part->shape[axis];
    return part->at(i, axis, position);
  });
}

void add_cases(OpCases& cases, const Shape& x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    cases.push_back({{{x}, {x.with(axis, 1), Drawn::Fixed}, {x.with(axis, 4)}}, {{"axis", axis}}});
    cases.push_back({{{x}, {x.with(axis, 8)}}, {{"axis", axis}}});
  }
}

const DescribedOp kConcat({
    .name = "concat",
    .run = [](const Tensors& in, const Attributes& a) { return concat(in, a.axis()); },
    .reach = axis_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return out.node("Concat", out.inputs, {{"axis", call.attributes.integer("axis")}});
        },
    .cases = [] { return on_any_shape(add_cases); },
    .reference = exact_concat,
});

}  // namespace

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (std::ranges::any_of(parts, is_bfloat16) && !std::ranges::all_of(parts, is_bfloat16)) {
    Tensors as_float32(parts.size());
    std::ranges::transform(parts, as_float32.begin(), to_float32);
    return concat(as_float32, axis);
  }
  const Op op(kConcat, parts, {{"axis", axis}});
  std::vector<Shape> shapes;
  std::vector<int64_t> starts{0};
  for (const Tensor& part : parts) {
    check_axis(part, axis);
    DYSEG_CHECK(part.shape().with(axis, 1) == parts[0].shape().with(axis, 1), "{} and {} differ off axis {}",
                parts[0].shape(), part.shape(), axis);
    shapes.push_back(part.shape());
    starts.push_back(starts.back() + part.size(axis));
  }
  const Tensor y = empty(shapes[0].with(axis, starts.back()), parts[0].device(), parts[0].dtype());
  copy_parts(Towards::Whole, y, axis, parts, starts);

  return op.record(y, [shapes, starts, axis](const Tensor& dy, Grads& grads) {
    Tensors gradients(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (grads.needs(i)) gradients[i] = empty(shapes[i], dy.device(), dy.dtype());
    }
    copy_parts(Towards::Parts, dy, axis, gradients, starts);
    for (size_t i = 0; i < shapes.size(); ++i) grads.add(i, std::move(gradients[i]));
  });
}

}  // namespace dyseg
