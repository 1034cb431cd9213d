#include <dyseg/framework/backend.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

Tensor relu(const Tensor& x) {
  const Op op("relu", {x});
  const Tensor y = empty_like(x);
  backend(x.device()).relu_forward(x, y);
  // The next layer keeps y anyway, so saving it instead of x costs no memory.
  return op.record(y, [y = save(y)](const Tensor& dy, Grads& grads) {
    Tensor dx = empty_like(dy);
    backend(dy.device()).relu_backward(y.get(), dy, dx);
    grads.add(0, std::move(dx));
  });
}

}  // namespace dyseg
