#include <dyseg/framework/backend/backend.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

int64_t batch_of(const Shape& shape) { return shape.rank() == 3 ? shape[0] : 1; }

Shape product_shape(const Shape& a, const Shape& b) {
  if (a.rank() == 2 && b.rank() == 2) return {a[0], b[1]};
  return {std::max(batch_of(a), batch_of(b)), plane_of(a).height, plane_of(b).width};
}

struct Factor {
  Matrix at(int64_t n) const {
    const auto [rows, columns] = values.plane();
    const Matrix own = Matrix::over(values, columns).with_rows(n % batch_of(values.shape()) * rows, rows);
    return transposed ? own.transpose() : own;
  }

  Tensor values;
  bool transposed = false;
};

Tensor products(const Factor& a, const Factor& b, int64_t batch) {
  Tensor result = empty({batch, a.at(0).rows, b.at(0).columns}, a.values.device());
  for (int64_t n = 0; n < batch; ++n) backend(result.device()).gemm(a.at(n), b.at(n), Factor{result}.at(n));
  return result;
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
  if (is_bfloat16(a) || is_bfloat16(b)) return matmul(to_float32(a), to_float32(b));
  const Op op(kMatmul, {a, b});
  const auto is_matrices = [](const Tensor& x) { return (x.rank() == 2 || x.rank() == 3) && x.count() > 0; };
  const int64_t batch = std::max(batch_of(a.shape()), batch_of(b.shape()));
  const auto broadcasts = [&](const Tensor& x) { return batch_of(x.shape()) == 1 || batch_of(x.shape()) == batch; };
  DYSEG_CHECK(is_matrices(a) && is_matrices(b) && a.plane().width == b.plane().height && broadcasts(a) && broadcasts(b),
              "expected non-empty [M, K] and [K, N], or batches of those, got {} and {}", a.shape(), b.shape());
  return op.record(products({a}, {b}, batch).view(product_shape(a.shape(), b.shape())),
                   [batch, a_shape = a.shape(), b_shape = b.shape(), a = save_if(b.requires_grad(), a),
                    b = save_if(a.requires_grad(), b)](const Tensor& dy, Grads& grads) {
                     if (grads.needs(0)) grads.add(0, sum_to(a_shape, products({dy}, {b.get(), true}, batch)));
                     if (grads.needs(1)) grads.add(1, sum_to(b_shape, products({a.get(), true}, {dy}, batch)));
                   });
}

}  // namespace dyseg
