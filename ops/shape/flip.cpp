#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/strided_copy.h>

namespace dyseg {
namespace {

Reach flip_reach(const OpCall& call) {
  Reach reach = Reach::of_pixel(call);
  reach.source = [axis = call.attributes.axis(), shape = call.output](size_t /*input*/, Box box) {
    if (axis == 2) box.top = shape[2] - box.bottom();
    if (axis == 3) box.left = shape[3] - box.right();
    return std::optional(box);
  };
  return reach;
}

const DescribedOp kFlip({
    .name = "flip",
    .run = [](const Tensors& in, const Attributes& a) { return flip(in[0], a.axis()); },
    .reach = flip_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          const std::string last = out.integers({-1});
          return out.node(
              "Slice", {out.inputs[0], last, out.integers({INT64_MIN}), out.integers({call.attributes.axis()}), last});
        },
    .cases =
        [] {
          return on_any_shape([](OpCases& cases, const Shape& x) {
            for (int axis = 0; axis < x.rank(); ++axis) cases.push_back({{{x}}, {{"axis", axis}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          const Array& x = in[0];
          const int axis = a.axis();
          return exact::generate(x.shape,
                                 [&](const Index& i) { return x.at(i, axis, x.shape[axis] - 1 - i[x.slot(axis)]); });
        },
});

}  // namespace

Tensor flip(const Tensor& x, int axis) {
  const Op op(kFlip, {x}, {{"axis", axis}});
  check_axis(x, axis);
  Strided backwards = Strided::within(x, axis, x.size(axis) - 1);
  backwards.strides[axis] *= -1;
  const Tensor y = empty_like(x);
  copy_block(x.shape(), backwards, Strided::within(y));
  return op.record(y, [axis](const Tensor& dy, Grads& grads) { grads.add(0, flip(dy, axis)); });
}

}  // namespace dyseg
