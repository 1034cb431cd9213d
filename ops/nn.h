// Layers' ops, beyond those of ops.h. Weights are float32. A tensor's channels are axis 1 of four, else the last.
#pragma once

#include <dyseg/ops/ops.h>

namespace dyseg {

/// Over the channels. weight is [K, C]; bias is [K] or undefined.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias);
/// weight is [C, K / groups, R, S]. `output_padding`, which is below the stride, adds rows and columns at the end.
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options = {},
                        Size2 output_padding = 0);

// In these two, scale and bias are [C].

/// Over the channels of each pixel or token.
Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, float epsilon = 1e-5F);
/// Over each image's plane and each group of channels.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& scale, const Tensor& bias, float epsilon = 1e-5F);

/// Float32 from 0 to below 1, drawn as dropout draws: anew for each step, and by the place in the global batch.
Tensor random_uniform(const Shape& shape, Device device);

/// Each pixel of q becomes the mean of v's pixels, weighted by softmax(scale q k'). Each head has an equal share of the
/// channels, and a scale of 0 stands for one over the root of that. `inputs` is {q, k, v}; or {q, kv} or {qkv}, where a
/// tensor's channels are those of several, one after the other.
Tensor attention(const Tensors& inputs, int64_t heads, float scale = 0);

}  // namespace dyseg
