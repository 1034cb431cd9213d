#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

template <class T>
struct Select {
  Broadcast<uint8_t> mask;
  Broadcast<T> a, b;
  T* out;
  DYSEG_HD void operator()(int64_t row, int64_t column) const {
    out[row * mask.extents[3] + column] = mask(row, column) != 0 ? a(row, column) : b(row, column);
  }
};

template <class T>
Tensor selected(const Tensor& mask, const Tensor& a, const Tensor& b) {
  const Shape shape = broadcast_shape(mask.shape(), broadcast_shape(a.shape(), b.shape()));
  Tensor y = empty(shape, a.device(), a.dtype());
  for_each(y.device(), broadcast_grid(shape), Select<T>{{mask, shape}, {a, shape}, {b, shape}, y.mutable_data<T>()});
  return y;
}

const DescribedOp kWhere({
    .name = "where",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return where(cast(in[0], DType::UInt8), in[1], in[2]); },
    .reach = broadcast_reach,
    .onnx =
        [](const OpCall& /*call*/, OnnxWriter& out) {
          return out.node(
              "Where", {out.node("Cast", {out.inputs[0]}, {{"to", OnnxWriter::kBool}}), out.inputs[1], out.inputs[2]});
        },
    .cases =
        [] {
          OpCases cases = operand_pairs();
          cases.push_back({{{{2, 5, 7}, Drawn::Classes, 9}, {{}, Drawn::Classes, 200}}});
          for (OpCase& each : cases) each.inputs.insert(each.inputs.begin(), {each.inputs[0].shape, Drawn::Classes, 2});
          return cases;
        },
    .reference =
        [](const Arrays& in, const Attributes& /*a*/) {
          return exact::generate(exactly("add", {in[1], in[2]}).shape,
                                 [&](const Index& i) { return in[in[0].at(i) != 0 ? 1 : 2].at(i); });
        },
});

}  // namespace

Tensor where(const Tensor& mask, const Tensor& a, const Tensor& b) {
  if (is_bfloat16(a) || is_bfloat16(b)) return where(mask, to_float32(a), to_float32(b));
  const Op op(kWhere, {mask, a, b});
  if (a.dtype() == DType::Int32) return op.record(selected<int32_t>(mask, a, b));
  return op.record(selected<float>(mask, a, b),
                   [mask = save(mask), a = a.shape(), b = b.shape()](const Tensor& dy, Grads& grads) {
                     const Tensor zero = zeros({}, dy.device());
                     if (grads.needs(1)) grads.add(1, sum_to(a, selected<float>(mask.get(), dy, zero)));
                     if (grads.needs(2)) grads.add(2, sum_to(b, selected<float>(mask.get(), zero, dy)));
                   });
}

}  // namespace dyseg
