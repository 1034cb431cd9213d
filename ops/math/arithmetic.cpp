#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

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
    .run = [](const Tensors& in, const Attributes& /*a*/) { return in[0] + in[1]; },
    .reach = broadcast_reach,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Add", out.inputs); },
    .cases = operand_pairs,
    .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::zip(in[0], in[1], std::plus()); },
});

const DescribedOp kSubtract({
    .name = "subtract",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return in[0] - in[1]; },
    .reach = broadcast_reach,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Sub", out.inputs); },
    .cases = operand_pairs,
    .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::zip(in[0], in[1], std::minus()); },
});

const DescribedOp kMultiply({
    .name = "multiply",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return in[0] * in[1]; },
    .reach = broadcast_reach,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Mul", out.inputs); },
    .cases = operand_pairs,
    .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::zip(in[0], in[1], std::multiplies()); },
});

const DescribedOp kDivide({
    .name = "divide",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return in[0] / in[1]; },
    .reach = broadcast_reach,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Div", out.inputs); },
    .cases = operand_pairs,
    .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::zip(in[0], in[1], std::divides()); },
});

const DescribedOp kAffine({
    .name = "affine",
    .run = [](const Tensors& in, const Attributes& a) { return affine(in[0], a.real("scale"), a.real("shift")); },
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

/// What backward needs to know of an operand that it does not read.
struct Form {
  explicit Form(const Tensor& x) : shape(x.shape()), dtype(x.dtype()) {}
  Tensor gradient_from(const Tensor& copies) const { return sum_to(shape, dtype, copies); }

  Shape shape;
  DType dtype;
};

Tensor product(const Tensor& a, const Tensor& b, DType dtype) {
  return detail::map_pairs<float>(Multiply{}, a, b, dtype);
}
Tensor quotient(const Tensor& a, const Tensor& b) { return detail::map_pairs<float>(Divide{}, a, b, DType::Float32); }

/// dy times the other factor. What is summed is not rounded first.
Tensor product_for(const Form& factor, const Tensor& dy, const Tensor& other) {
  if (factor.shape.count() == dy.count()) return product(dy, other, factor.dtype).view(factor.shape);
  const int channels = channel_axis(dy.shape());
  if (other.shape() == dy.shape() && factor.shape == dy.shape().with(channels, 1))
    return cast(sum_runs(dy, other, dy.size(channels)), factor.dtype).view(factor.shape);
  return factor.gradient_from(product(dy, other, DType::Float32));
}

}  // namespace

Tensor sum_to(const Shape& shape, DType dtype, const Tensor& gradient) {
  const Shape padded = padded_to(shape, gradient.rank());
  std::vector<int> axes;
  for (int axis = 0; axis < gradient.rank(); ++axis) {
    if (padded[axis] != gradient.size(axis)) axes.push_back(axis);
  }
  return cast(axes.empty() ? gradient : sum(gradient, axes), dtype).view(shape);
}

Tensor operator+(const Tensor& a, const Tensor& b) {
  const Op op(kAdd, {a, b});
  return op.record(elementwise(Add{}, a, b), [a = Form(a), b = Form(b)](const Tensor& dy, Grads& grads) {
    if (grads.needs(0)) grads.add(0, a.gradient_from(dy));
    if (grads.needs(1)) grads.add(1, b.gradient_from(dy));
  });
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  const Op op(kSubtract, {a, b});
  return op.record(elementwise(Subtract{}, a, b), [a = Form(a), b = Form(b)](const Tensor& dy, Grads& grads) {
    if (grads.needs(0)) grads.add(0, a.gradient_from(dy));
    if (grads.needs(1)) grads.add(1, -b.gradient_from(dy));
  });
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  const Op op(kMultiply, {a, b});
  return op.record(elementwise(Multiply{}, a, b),
                   [a_form = Form(a), b_form = Form(b), a = save_if(b.requires_grad(), a),
                    b = save_if(a.requires_grad(), b)](const Tensor& dy, Grads& grads) {
                     if (grads.needs(0)) grads.add(0, product_for(a_form, dy, b.get()));
                     if (grads.needs(1)) grads.add(1, product_for(b_form, dy, a.get()));
                   });
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  const Op op(kDivide, {a, b});
  const Tensor y = elementwise(Divide{}, a, b);
  // A rounded quotient would spoil the sum that a broadcast divisor gets, so then backward divides again.
  const bool is_bf16 = is_bfloat16(y);
  return op.record(y, [is_bf16, a_form = Form(a), b = save(b), kept = save_if(b.requires_grad(), is_bf16 ? a : y)](
                          const Tensor& dy, Grads& grads) {
    const Tensor scaled = quotient(dy, b.get());
    if (grads.needs(0)) grads.add(0, a_form.gradient_from(scaled));
    if (grads.needs(1))
      grads.add(1, -product_for(Form(b.get()), scaled, is_bf16 ? quotient(kept.get(), b.get()) : kept.get()));
  });
}

Tensor affine(const Tensor& x, float scale, float shift) {
  const Op op(kAffine, {x}, {{"scale", scale}, {"shift", shift}});
  return op.record(elementwise(Affine{scale, shift}, x),
                   [scale](const Tensor& dy, Grads& grads) { grads.add(0, scale == 1 ? dy : dy * scale); });
}

}  // namespace dyseg
