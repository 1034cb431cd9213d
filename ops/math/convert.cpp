#include <dyseg/framework/graph/rounded_weights.h>
#include <dyseg/framework/op_description.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {

Tensor convert(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : cast(x, dtype); }

Tensor weight_for_convolution(const Tensor& weight) {
  if (!weight.defined() || weight.dtype() != DType::Float32 || !multiplies_bfloat16(weight.device()) ||
      !on_tuned_path(weight) || !is_leaf(weight))
    return for_convolution(weight);
  static const OpDescription& conversion = described_op("convert");
  const Op op(conversion, {weight}, {{"to", DType::BFloat16}});
  return op.record(rounded_weight(weight), [](const Tensor& dy, Grads& grads) { grads.add(0, dy); });
}

}  // namespace dyseg
