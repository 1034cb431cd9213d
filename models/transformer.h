// What the transformers share. Their tokens are the pixels of a plane, so their linear layers are 1 x 1 convolutions.
#pragma once

#include <dyseg/models/layers.h>
#include <dyseg/ops/fused.h>

namespace dyseg {

constexpr Conv2dOptions kLinearLayer{.deviation = 0.02F};

/// Over the channels of each pixel or token.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t channels, float epsilon = 1e-5F);
  Tensor operator()(const Tensor& x) const { return as(x.dtype(), x); }
  Tensor as(DType dtype, const Tensor& x) const;
  NormedSum after_adding(const Tensor& x, const Branch& branch) const;

 private:
  LayerNormWeights weights_;
};

/// gelu(layer(x))
Tensor through_gelu(const Conv2d& layer, const Tensor& x);

/// The results of linear layers of one size, as attention() takes them: on a GPU's tuned path, from one product.
std::vector<Tensor> side_by_side(const std::vector<const Conv2d*>& layers, const Tensor& x);

}  // namespace dyseg
