#include <dyseg/framework/backend.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

Tensor product(const MatrixOperand& a, const MatrixOperand& b) {
  Tensor result = empty({a.values.size(a.transposed ? 1 : 0), b.values.size(b.transposed ? 0 : 1)}, a.values.device());
  backend(result.device()).gemm(a, b, result);
  return result;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  const Op op("matmul", {a, b});
  DYSEG_CHECK(a.rank() == 2 && b.rank() == 2 && a.size(1) == b.size(0) && a.count() > 0 && b.count() > 0,
              "expected non-empty [M, K] and [K, N], got {} and {}", a.shape(), b.shape());
  return op.record(product({a}, {b}), [a = save_if(b.requires_grad(), a), b = save_if(a.requires_grad(), b)](
                                          const Tensor& dy, Grads& grads) {
    if (grads.needs(0)) grads.add(0, product({dy}, {b.get(), true}));
    if (grads.needs(1)) grads.add(1, product({a.get(), true}, {dy}));
  });
}

}  // namespace dyseg
