// Ops that give the same elements other axes.
#include <algorithm>

#include <dyseg/framework/op_description.h>
#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/strided_copy.h>

namespace dyseg {
namespace {

Tensor reshaped(const Tensor& x, const Shape& shape) {
  Tensor flat = x.detach();
  if (!stored_in_logical_order(x.shape())) {
    flat = empty({x.count()}, x.device(), x.dtype());
    copy_block(x.shape(), Strided::within(x), Strided::row_major(flat, x.shape()));
  }
  if (stored_in_logical_order(shape)) return flat.view(shape);
  Tensor y = empty(shape, x.device(), x.dtype());
  copy_block(shape, Strided::row_major(flat, shape), Strided::within(y));
  return y;
}

/// Local only if it moves channels between the first two axes.
Reach reshape_reach(const OpCall& call) {
  if (call.inputs[0].rank() != 4 || call.output.rank() != 4 || plane_of(call.inputs[0]) != plane_of(call.output))
    return {};
  Reach reach = Reach::of_pixel(call);
  reach.compute = [shape = call.output](const Tensors& sources, const Box& box) {
    return reshape(sources[0], with_plane(shape, box.size()));
  };
  return reach;
}

const DescribedOp kReshape({
    .name = "reshape",
    .run = [](const Tensors& in, const Attributes& a) { return reshape(in[0], Shape(a.list("extent"))); },
    .reach = reshape_reach,
    .onnx =
        [](const OpCall& /*call*/, OnnxWriter& out) {
          return out.node("Reshape", {out.inputs[0], out.sizes("extent")});
        },
    .cases =
        [] {
          return on_any_shape([](OpCases& cases, const Shape& x) {
            const int64_t rest = x.count() / x[0] / x[1];
            for (const Shape& to :
                 {Shape{x.count()}, {x[0], x[1], rest}, {1, x[0], rest, x[1]}, {x[0], x[1] * rest, 1, 1}})
              cases.push_back({{{x}}, extents_of(to)});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          Array y = in[0];
          y.shape = Shape(a.list("extent"));
          return y;
        },
});

Shape permuted(Shape shape, const std::vector<int>& order) {
  const Shape before = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) shape = shape.with(axis, before[order[axis]]);
  return shape;
}

const DescribedOp kPermute({
    .name = "permute",
    .run = [](const Tensors& in, const Attributes& a) { return permute(in[0], axes_of(a)); },
    .reach =
        [](const OpCall& call) {
          const std::vector<int> order = axes_of(call.attributes);
          return order.size() == 4 && order[2] == 2 && order[3] == 3 ? Reach::of_pixel(call) : Reach();
        },
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return out.node("Transpose", out.inputs, {{"perm", call.attributes.list("axis")}});
        },
    .cases =
        [] {
          OpCases cases{{{{{5, 7}}}, axes_attributes({1, 0})}, {{{{3, 5, 8}}}, axes_attributes({2, 0, 1})}};
          std::vector<int> order{0, 1, 2, 3};
          while (std::ranges::next_permutation(order).found)
            cases.push_back({{{{2, 8, 3, 5}}}, axes_attributes(order)});
          return cases;
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          const std::vector<int> order = axes_of(a);
          return exact::generate(permuted(in[0].shape, order), [&](const Index& i) {
            Index source{};
            for (int axis = 0; axis < std::ssize(order); ++axis) source[in[0].slot(order[axis])] = i[in[0].slot(axis)];
            return in[0].at(source);
          });
        },
});

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Op op(kReshape, {x}, extents_of(shape));
  DYSEG_CHECK(shape.count() == x.count(), "input {} has {} elements, but {} has {}", x.shape(), x.count(), shape,
              shape.count());
  return op.record(reshaped(x, shape),
                   [from = x.shape()](const Tensor& dy, Grads& grads) { grads.add(0, reshaped(dy, from)); });
}

Tensor permute(const Tensor& x, const std::vector<int>& order) {
  const Op op(kPermute, {x}, axes_attributes(order));
  std::vector<int> inverse(x.rank(), -1);
  DYSEG_CHECK(order.size() == inverse.size(), "input {} needs an order of {} axes, got {}", x.shape(), x.rank(),
              order.size());
  Strided from = Strided::within(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    check_axis(x, order[axis]);
    DYSEG_CHECK(std::exchange(inverse[order[axis]], axis) < 0, "the order has axis {} twice", order[axis]);
    from.strides[axis] = x.shape().stride(order[axis]);
  }
  const Tensor y = empty(permuted(x.shape(), order), x.device(), x.dtype());
  copy_block(y.shape(), from, Strided::within(y));
  return op.record(y, [inverse](const Tensor& dy, Grads& grads) { grads.add(0, permute(dy, inverse)); });
}

Tensor to_tokens(const Tensor& plane) {
  DYSEG_CHECK(plane.rank() == 4, "to_tokens: expected [N, C, H, W], got {}", plane.shape());
  return plane.view({plane.size(0), plane.plane().area(), plane.size(1)});
}

Tensor to_plane(const Tensor& tokens, Size2 size) {
  DYSEG_CHECK(tokens.rank() == 3 && tokens.size(1) == size.area(),
              "to_plane: a plane of {} x {} needs tokens [N, {}, C], got {}", size.height, size.width, size.area(),
              tokens.shape());
  return tokens.view({tokens.size(0), tokens.size(2), size.height, size.width});
}

}  // namespace dyseg
