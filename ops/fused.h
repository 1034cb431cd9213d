// Ops that do the work of several, in fewer passes over memory.
#pragma once

#include <dyseg/ops/nn.h>

namespace dyseg {

// A transformer's blocks add their branches to one float32 sum, and each reads that through a norm in the type of its
// linear layers.
struct LayerNormWeights {
  Tensor scale, bias;
  float epsilon;
};

/// cast(layer_norm(x, ...), dtype), in one pass.
Tensor layer_norm_as(DType dtype, const Tensor& x, const LayerNormWeights& weights);

/// values * gain * kept
struct Branch {
  Tensor values;
  Tensor gain = {};  ///< [C], or undefined.
  Tensor kept = {};  ///< [N, 1, 1, 1] without a gradient, or undefined.
};

/// x + branch, in the type of x.
Tensor add_branch(const Tensor& x, const Branch& branch);

struct NormedSum {
  Tensor sum, normed;
};

/// x + branch, in the type of x, and its layer norm, in the type of the branch. One pass makes both.
NormedSum add_and_norm(const Tensor& x, const Branch& branch, const LayerNormWeights& weights);

/// relu(x + resize_like(parts[0], x) + ...), in one pass over x.
Tensor add_resized_and_relu(const Tensor& x, const std::vector<Tensor>& parts, bool align_corners);

/// gelu(x + bias), for a convolution's result and its bias [C].
Tensor bias_and_gelu(const Tensor& x, const Tensor& bias);

// Regions are [N, C, K, 1]: K vectors for each image.

/// Region k is the mean of x, weighted by the softmax over the plane of channel k of `scores`. It is float32.
Tensor pool_regions(const Tensor& scores, const Tensor& x);
/// [N, K, H, W]: the dot product of each pixel of x with each region.
Tensor match_regions(const Tensor& x, const Tensor& regions);
/// [N, C, H, W]: the sum of the regions, each times its channel of `shares`.
Tensor mix_regions(const Tensor& shares, const Tensor& regions);

}  // namespace dyseg
