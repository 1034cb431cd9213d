#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>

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

/// An operand that was broadcast gets the sum of the gradients of its copies.
Tensor sum_to(const Shape& shape, const Tensor& gradient) {
  const Shape padded = padded_to(shape, gradient.rank());
  std::vector<int> axes;
  for (int axis = 0; axis < gradient.rank(); ++axis) {
    if (padded[axis] != gradient.size(axis)) axes.push_back(axis);
  }
  return (axes.empty() ? gradient : sum(gradient, axes)).view(shape);
}

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) {
  if (is_bfloat16(a) || is_bfloat16(b)) return to_float32(a) + to_float32(b);
  const Op op("add", {a, b});
  return op.record(elementwise(Add{}, a, b), [a = a.shape(), b = b.shape()](const Tensor& dy, Grads& grads) {
    if (grads.needs(0)) grads.add(0, sum_to(a, dy));
    if (grads.needs(1)) grads.add(1, sum_to(b, dy));
  });
}

Tensor operator-(const Tensor& a, const Tensor& b) {
  if (is_bfloat16(a) || is_bfloat16(b)) return to_float32(a) - to_float32(b);
  const Op op("subtract", {a, b});
  return op.record(elementwise(Subtract{}, a, b), [a = a.shape(), b = b.shape()](const Tensor& dy, Grads& grads) {
    if (grads.needs(0)) grads.add(0, sum_to(a, dy));
    if (grads.needs(1)) grads.add(1, -sum_to(b, dy));
  });
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  if (is_bfloat16(a) || is_bfloat16(b)) return to_float32(a) * to_float32(b);
  const Op op("multiply", {a, b});
  return op.record(elementwise(Multiply{}, a, b),
                   [a_shape = a.shape(), b_shape = b.shape(), a = save_if(b.requires_grad(), a),
                    b = save_if(a.requires_grad(), b)](const Tensor& dy, Grads& grads) {
                     if (grads.needs(0)) grads.add(0, sum_to(a_shape, dy * b.get()));
                     if (grads.needs(1)) grads.add(1, sum_to(b_shape, dy * a.get()));
                   });
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  if (is_bfloat16(a) || is_bfloat16(b)) return to_float32(a) / to_float32(b);
  const Op op("divide", {a, b});
  const Tensor y = elementwise(Divide{}, a, b);
  return op.record(
      y, [a_shape = a.shape(), b = save(b), y = save_if(b.requires_grad(), y)](const Tensor& dy, Grads& grads) {
        const Tensor scaled = dy / b.get();
        if (grads.needs(0)) grads.add(0, sum_to(a_shape, scaled));
        if (grads.needs(1)) grads.add(1, -sum_to(b.get().shape(), scaled * y.get()));
      });
}

Tensor affine(const Tensor& x, float scale, float shift) {
  if (is_bfloat16(x)) return affine(to_float32(x), scale, shift);
  const Op op("affine", {x}, {{"scale", scale}, {"shift", shift}});
  return op.record(elementwise(Affine{scale, shift}, x),
                   [scale](const Tensor& dy, Grads& grads) { grads.add(0, scale == 1 ? dy : dy * scale); });
}

}  // namespace dyseg
