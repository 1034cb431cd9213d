#include <dyseg/ops/ops.h>

namespace dyseg {

Tensor convert(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const Op op("convert", {x});
  return op.record(cast(x, dtype),
                   [from = x.dtype()](const Tensor& dy, Grads& grads) { grads.add(0, cast(dy, from)); });
}

}  // namespace dyseg
