#include <dyseg/framework/backend/backend.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

Tensor product(const Matrix& a, const Matrix& b) {
  Tensor result = empty({a.rows, b.columns}, a.values.device());
  backend(result.device()).gemm(a, b, Matrix::over(result));
  return result;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  const Op op("matmul", {a, b});
  DYSEG_CHECK(a.rank() == 2 && b.rank() == 2 && a.size(1) == b.size(0) && a.count() > 0 && b.count() > 0,
              "expected non-empty [M, K] and [K, N], got {} and {}", a.shape(), b.shape());
  return op.record(
      product(Matrix::over(a), Matrix::over(b)),
      [a = save_if(b.requires_grad(), a), b = save_if(a.requires_grad(), b)](const Tensor& dy, Grads& grads) {
        if (grads.needs(0)) grads.add(0, product(Matrix::over(dy), Matrix::over(b.get()).transpose()));
        if (grads.needs(1)) grads.add(1, product(Matrix::over(a.get()).transpose(), Matrix::over(dy)));
      });
}

}  // namespace dyseg
