#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

using detail::ElementsIn;
using detail::ElementsOut;
using detail::Stretched;

template <class T>
struct Select {
  Stretched<ElementsIn<uint8_t>> mask;
  Stretched<ElementsIn<T>> a, b;
  ElementsOut<T> out;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    const auto holds = mask.at<W>(i);
    const auto first = a.template at<W>(i);
    const auto second = b.template at<W>(i);
    out.template fill<W>(i, [&](int lane) { return holds[lane] != 0 ? first[lane] : second[lane]; });
  }
};

Tensor selected(const Tensor& mask, const Tensor& a, const Tensor& b) {
  const Shape shape = broadcast_shape(mask.shape(), broadcast_shape(a.shape(), b.shape()));
  Tensor y = empty(shape, a.device(), a.dtype());
  const auto select = [&]<class T>(T) {
    detail::for_each_run<detail::widest<T>()>(y.device(), y.count(),
                                              Select<T>{{mask, shape}, {a, shape}, {b, shape}, ElementsOut<T>(y)});
  };
  a.dtype() == DType::Int32 ? select(int32_t{}) : dispatch_floating(a.dtype(), select);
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
  if (is_bfloat16(a) != is_bfloat16(b)) return where(mask, to_float32(a), to_float32(b));
  const Op op(kWhere, {mask, a, b});
  if (a.dtype() == DType::Int32) return op.record(selected(mask, a, b));
  return op.record(selected(mask, a, b),
                   [mask = save(mask), a = a.shape(), b = b.shape()](const Tensor& dy, Grads& grads) {
                     const Tensor zero = zeros({}, dy.device(), dy.dtype());
                     if (grads.needs(1)) grads.add(1, sum_to(a, dy.dtype(), selected(mask.get(), dy, zero)));
                     if (grads.needs(2)) grads.add(2, sum_to(b, dy.dtype(), selected(mask.get(), zero, dy)));
                   });
}

}  // namespace dyseg
