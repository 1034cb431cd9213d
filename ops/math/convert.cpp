#include <dyseg/ops/ops.h>

namespace dyseg {

Tensor convert(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : cast(x, dtype); }

}  // namespace dyseg
