#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

struct Softplus {
  DYSEG_HD float operator()(float x) const { return (x < 0 ? 0 : x) + log1pf(exp_nonpositive(-fabsf(x))); }
};

}  // namespace

Tensor softplus(const Tensor& x) {
  if (is_bfloat16(x)) return softplus(to_float32(x));
  const Op op("softplus", {x});
  return op.record(elementwise(Softplus{}, x),
                   [x = save(x)](const Tensor& dy, Grads& grads) { grads.add(0, dy * sigmoid(x.get())); });
}

}  // namespace dyseg
