#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/models/transformer.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {

LayerNorm::LayerNorm(int64_t channels, float epsilon)
    : weights_{add_parameter("weight", {channels}, {1}), add_parameter("bias", {channels}, {0}), epsilon} {}

Tensor LayerNorm::as(DType dtype, const Tensor& x) const {
  const auto scope = enter();
  return layer_norm_as(dtype, x, weights_);
}

NormedSum LayerNorm::after_adding(const Tensor& x, const Branch& branch) const {
  const auto scope = enter();
  return add_and_norm(x, branch, weights_);
}

Tensor through_gelu(const Conv2d& layer, const Tensor& x) {
  if (PlainOps::active()) return gelu(layer(x));
  const ContextScope scope({nullptr, layer.path()});
  return bias_and_gelu(conv2d(x, layer.weight(), {}, layer.options()), layer.bias());
}

std::vector<Tensor> side_by_side(const std::vector<const Conv2d*>& layers, const Tensor& x) {
  std::vector<Tensor> results;
  if (PlainOps::active() || !on_tuned_path(x)) {
    for (const Conv2d* layer : layers) results.push_back((*layer)(x));
    return results;
  }
  const ContextScope scope({nullptr, layers[0]->path()});
  std::vector<Tensor> weights;
  std::vector<Tensor> biases;
  for (const Conv2d* layer : layers) {
    weights.push_back(weight_for_convolution(layer->weight()));
    biases.push_back(weight_for_convolution(layer->bias()));
  }
  const Tensor weight = concat(weights, 0);
  return {conv2d(x, weight, concat(biases, 0))};
}

}  // namespace dyseg
