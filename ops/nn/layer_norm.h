// Layer norm as a transformer needs it. Its blocks add their branches to one float32 sum, and each reads that through
// a norm in the type of its linear layers.
#pragma once

#include <dyseg/ops/nn.h>

namespace dyseg {

struct LayerNormWeights {
  Tensor scale, bias;
  float epsilon;
};

/// convert(layer_norm(x, ...), dtype), in one pass.
Tensor layer_norm_as(DType dtype, const Tensor& x, const LayerNormWeights& weights);

/// values * gain * kept
struct Branch {
  Tensor values;
  Tensor gain = {};  ///< [C], or undefined.
  Tensor kept = {};  ///< [N, 1, 1, 1] without a gradient, or undefined.
};

struct NormedSum {
  Tensor sum, normed;
};

/// x + branch, in the type of x, and its layer norm, in the type of the branch. One pass makes both.
NormedSum add_and_norm(const Tensor& x, const Branch& branch, const LayerNormWeights& weights);

}  // namespace dyseg
