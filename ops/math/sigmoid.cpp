#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

struct Logistic {
  DYSEG_HD float operator()(float x) const {
    const float small = exp_nonpositive(-fabsf(x));  // Cannot overflow, on either side.
    return (x >= 0 ? 1 : small) / (1 + small);
  }
};

struct LogisticGradient {
  DYSEG_HD float operator()(float y, float dy) const { return dy * y * (1 - y); }
};

}  // namespace

Tensor sigmoid(const Tensor& x) {
  if (is_bfloat16(x)) return sigmoid(to_float32(x));
  const Op op("sigmoid", {x});
  const Tensor y = elementwise(Logistic{}, x);
  return op.record(
      y, [y = save(y)](const Tensor& dy, Grads& grads) { grads.add(0, elementwise(LogisticGradient{}, y.get(), dy)); });
}

}  // namespace dyseg
