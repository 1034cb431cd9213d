#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/real_pairs.h>

namespace dyseg {
namespace {

struct Add {
  DYSEG_HD float operator()(float a, float b) const { return a + b; }
};
struct Subtract {
  DYSEG_HD float operator()(float a, float b) const { return a - b; }
};
struct Multiply {
  DYSEG_HD float operator()(float a, float b) const { return a * b; }
};
struct Divide {
  DYSEG_HD float operator()(float a, float b) const { return a / b; }
};
struct Affine {
  float scale, shift;
  DYSEG_HD float operator()(float x) const { return x * scale + shift; }
};

const DescribedOp kAdd({
    .name = "add",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return keeping_type::add(in[0], in[1]); },
    .reach = broadcast_reach,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Add", out.inputs); },
    .cases = operand_pairs,
    .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::zip(in[0], in[1], std::plus()); },
});

const DescribedOp kSubtract({
    .name = "subtract",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return keeping_type::subtract(in[0], in[1]); },
    .reach = broadcast_reach,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Sub", out.inputs); },
    .cases = operand_pairs,
    .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::zip(in[0], in[1], std::minus()); },
});

const DescribedOp kMultiply({
    .name = "multiply",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return keeping_type::multiply(in[0], in[1]); },
    .reach = broadcast_reach,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Mul", out.inputs); },
    .cases = operand_pairs,
    .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::zip(in[0], in[1], std::multiplies()); },
});

const DescribedOp kDivide({
    .name = "divide",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return keeping_type::divide(in[0], in[1]); },
    .reach = broadcast_reach,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Div", out.inputs); },
    .cases = operand_pairs,
    .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::zip(in[0], in[1], std::divides()); },
});

const DescribedOp kAffine({
    .name = "affine",
    .run = [](const Tensors& in,
              const Attributes& a) { return keeping_type::affine(in[0], a.real("scale"), a.real("shift")); },
    .reach = Reach::of_pixel,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          const std::string scaled = out.node("Mul", {out.inputs[0], out.number(call.attributes.number("scale"))});
          return out.node("Add", {scaled, out.number(call.attributes.number("shift"))});
        },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            cases.push_back({{{x}}, {{"scale", -1.5}, {"shift", 0.25}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exact::map(in[0], [&](double v) { return v * a.number("scale") + a.number("shift"); });
        },
});

/// What is summed is not rounded first.
Tensor product_for(const Shape& shape, const Tensor& a, const Tensor& b) {
  return shape.count() == a.count() ? keeping_type::multiply(a, b).view(shape) : cast(sum_to(shape, a * b), b.dtype());
}

bool mixes_types(const Tensor& a, const Tensor& b) { return is_bfloat16(a) != is_bfloat16(b); }

}  // namespace

Tensor sum_to(const Shape& shape, const Tensor& gradient) {
  const Shape padded = padded_to(shape, gradient.rank());
  std::vector<int> axes;
  for (int axis = 0; axis < gradient.rank(); ++axis) {
    if (padded[axis] != gradient.size(axis)) axes.push_back(axis);
  }
  return (axes.empty() ? gradient : cast(sum(gradient, axes), gradient.dtype())).view(shape);
}

namespace keeping_type {

Tensor add(const Tensor& a, const Tensor& b) {
  if (mixes_types(a, b)) return a + b;
  const Op op(kAdd, {a, b});
  return op.record(map_pairs(Add{}, a, b), [a = a.shape(), b = b.shape()](const Tensor& dy, Grads& grads) {
    if (grads.needs(0)) grads.add(0, sum_to(a, dy));
    if (grads.needs(1)) grads.add(1, sum_to(b, dy));
  });
}

Tensor subtract(const Tensor& a, const Tensor& b) {
  if (mixes_types(a, b)) return a - b;
  const Op op(kSubtract, {a, b});
  return op.record(map_pairs(Subtract{}, a, b), [a = a.shape(), b = b.shape()](const Tensor& dy, Grads& grads) {
    if (grads.needs(0)) grads.add(0, sum_to(a, dy));
    if (grads.needs(1)) grads.add(1, keeping_type::affine(sum_to(b, dy), -1, 0));
  });
}

Tensor multiply(const Tensor& a, const Tensor& b) {
  if (mixes_types(a, b)) return a * b;
  const Op op(kMultiply, {a, b});
  return op.record(map_pairs(Multiply{}, a, b),
                   [a_shape = a.shape(), b_shape = b.shape(), a = save_if(b.requires_grad(), a),
                    b = save_if(a.requires_grad(), b)](const Tensor& dy, Grads& grads) {
                     if (grads.needs(0)) grads.add(0, product_for(a_shape, dy, b.get()));
                     if (grads.needs(1)) grads.add(1, product_for(b_shape, dy, a.get()));
                   });
}

Tensor divide(const Tensor& a, const Tensor& b) {
  if (mixes_types(a, b)) return a / b;
  const Op op(kDivide, {a, b});
  const Tensor y = map_pairs(Divide{}, a, b);
  // A rounded quotient would spoil the sum that a broadcast divisor gets, so then backward divides again.
  const bool is_rounded = is_bfloat16(y);
  return op.record(y, [is_rounded, a_shape = a.shape(), b = save(b),
                       kept = save_if(b.requires_grad(), is_rounded ? a : y)](const Tensor& dy, Grads& grads) {
    const Tensor scaled = dy / b.get();
    if (grads.needs(0)) grads.add(0, cast(sum_to(a_shape, scaled), dy.dtype()));
    if (!grads.needs(1)) return;
    const Tensor quotient = is_rounded ? kept.get() / b.get() : kept.get();
    grads.add(1, cast(-sum_to(b.get().shape(), scaled * quotient), dy.dtype()));
  });
}

Tensor affine(const Tensor& x, float scale, float shift) {
  const Op op(kAffine, {x}, {{"scale", scale}, {"shift", shift}});
  return op.record(elementwise(Affine{scale, shift}, x), [scale](const Tensor& dy, Grads& grads) {
    grads.add(0, scale == 1 ? dy : keeping_type::affine(dy, scale, 0));
  });
}

}  // namespace keeping_type

Tensor operator+(const Tensor& a, const Tensor& b) { return keeping_type::add(to_float32(a), to_float32(b)); }
Tensor operator-(const Tensor& a, const Tensor& b) { return keeping_type::subtract(to_float32(a), to_float32(b)); }
Tensor operator*(const Tensor& a, const Tensor& b) { return keeping_type::multiply(to_float32(a), to_float32(b)); }
Tensor operator/(const Tensor& a, const Tensor& b) { return keeping_type::divide(to_float32(a), to_float32(b)); }
Tensor affine(const Tensor& x, float scale, float shift) { return keeping_type::affine(to_float32(x), scale, shift); }

}  // namespace dyseg
