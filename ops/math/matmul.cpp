#include <dyseg/framework/backend/backend.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

int64_t batch_of(const Shape& shape) { return shape.rank() == 3 ? shape[0] : 1; }

Shape product_shape(const Shape& a, const Shape& b) {
  if (a.rank() == 2 && b.rank() == 2) return {a[0], b[1]};
  return {std::max(batch_of(a), batch_of(b)), plane_of(a).height, plane_of(b).width};
}

/// A tensor of two axes, or with a batch of one, is repeated.
Matrix matrices_of(const Tensor& x, int64_t batch) {
  const auto [rows, columns] = x.plane();
  return Matrix::over(x, columns).with_rows(0, rows).repeated({batch, batch_of(x.shape()) == 1 ? 0 : rows * columns});
}

Tensor products(const Matrix& a, const Matrix& b, DType dtype) {
  Tensor result = empty({a.batch(), a.rows, b.columns}, a.values.device(), dtype);
  backend(result.device()).gemm(a, b, matrices_of(result, a.batch()));
  return result;
}

/// For a factor of `shape`. What is summed over the batch is not rounded first.
Tensor gradient_for(const Shape& shape, const Matrix& a, const Matrix& b) {
  const DType dtype = a.values.dtype();
  return sum_to(shape, dtype, products(a, b, batch_of(shape) == a.batch() ? dtype : DType::Float32));
}

Array exact_matmul(const Arrays& in, const Attributes& /*a*/) {
  return exact::generate(product_shape(in[0].shape, in[1].shape), [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < plane_of(in[0].shape).width; ++k)
      total += in[0].at({0, i[1], i[2], k}) * in[1].at({0, i[1], k, i[3]});
    return total;
  });
}

const DescribedOp kMatmul({
    .name = "matmul",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return matmul(in[0], in[1]); },
    .reach = Reach::global,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("MatMul", out.inputs); },
    .cost = [](const OpCall& call) { return plane_of(call.inputs[0]).width; },
    .cases =
        [] {
          return OpCases{{{{{5, 7}}, {{7, 3}}}},      {{{{1, 9}}, {{9, 1}}}},       {{{{33, 1}}, {{1, 17}}}},
                         {{{{17, 33}}, {{33, 9}}}},   {{{{3, 5, 7}}, {{3, 7, 4}}}}, {{{{3, 5, 7}}, {{7, 4}}}},
                         {{{{1, 5, 7}}, {{2, 7, 4}}}}};
        },
    .reference = exact_matmul,
});

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (is_bfloat16(a) != is_bfloat16(b)) return matmul(to_float32(a), to_float32(b));
  if (is_bfloat16(a) && !multiplies_bfloat16(a.device()))
    return cast(matmul(to_float32(a), to_float32(b)), DType::BFloat16);
  const Op op(kMatmul, {a, b});
  const auto is_matrices = [](const Tensor& x) { return (x.rank() == 2 || x.rank() == 3) && x.count() > 0; };
  const int64_t batch = std::max(batch_of(a.shape()), batch_of(b.shape()));
  const auto broadcasts = [&](const Tensor& x) { return batch_of(x.shape()) == 1 || batch_of(x.shape()) == batch; };
  DYSEG_CHECK(is_matrices(a) && is_matrices(b) && a.plane().width == b.plane().height && broadcasts(a) && broadcasts(b),
              "expected non-empty [M, K] and [K, N], or batches of those, got {} and {}", a.shape(), b.shape());
  return op.record(
      products(matrices_of(a, batch), matrices_of(b, batch), a.dtype()).view(product_shape(a.shape(), b.shape())),
      [batch, a_shape = a.shape(), b_shape = b.shape(), a = save_if(b.requires_grad(), a),
       b = save_if(a.requires_grad(), b)](const Tensor& dy, Grads& grads) {
        const Matrix slopes = matrices_of(dy, batch);
        if (grads.needs(0)) grads.add(0, gradient_for(a_shape, slopes, matrices_of(b.get(), batch).transpose()));
        if (grads.needs(1)) grads.add(1, gradient_for(b_shape, matrices_of(a.get(), batch).transpose(), slopes));
      });
}

}  // namespace dyseg
