#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

struct Leak {
  float slope;
  DYSEG_HD float operator()(float x) const { return x > 0 ? x : x * slope; }
};

struct LeakGradient {
  float slope;
  DYSEG_HD float operator()(float y, float dy) const { return y > 0 ? dy : dy * slope; }
};

}  // namespace

Tensor leaky_relu(const Tensor& x, float slope) {
  if (is_bfloat16(x)) return leaky_relu(to_float32(x), slope);
  const Op op("leaky_relu", {x}, {{"slope", slope}});
  DYSEG_CHECK(slope >= 0, "the slope must not be negative, got {}", slope);
  const Tensor y = elementwise(Leak{slope}, x);
  return op.record(y, [y = save(y), slope](const Tensor& dy, Grads& grads) {
    grads.add(0, elementwise(LeakGradient{slope}, y.get(), dy));
  });
}

}  // namespace dyseg
