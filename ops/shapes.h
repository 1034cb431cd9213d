// Ops that rearrange a tensor. All have gradients, and keep the element type.
#pragma once

#include <dyseg/ops/ops.h>

namespace dyseg {

/// In logical order, as NumPy's. It copies only if the stored order changes.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Axis i of the result is axis order[i] of x.
Tensor permute(const Tensor& x, const std::vector<int>& order);

/// Between a plane [N, C, H, W] and its tokens [N, H W, C], which are the same memory.
Tensor to_tokens(const Tensor& plane);
Tensor to_plane(const Tensor& tokens, Size2 size);

Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count);
/// `counts` add up to the axis's extent.
std::vector<Tensor> split(const Tensor& x, int axis, const std::vector<int64_t>& counts);
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, float value = 0);

// These take float32 or bfloat16.

/// The positions `indices`, an int32 vector, along `axis`. One that is out of range throws on the CPU, and on a GPU,
/// which is not waited for, gives NaN.
Tensor gather(const Tensor& x, int axis, const Tensor& indices);
/// A bilinear resize with aligned corners to the plane of `flow`, [N, 2, H, W], which moves where each pixel is read:
/// channel 0 to the right and channel 1 down, by half a pixel of the result for each unit. Outside, x counts as 0.
Tensor warp(const Tensor& x, const Tensor& flow);
/// Pixel j is the input's floor(j in / out).
Tensor resize_nearest(const Tensor& x, Size2 size);
/// With PyTorch's and Paddle's coefficient of -0.75, and without antialiasing.
Tensor resize_bicubic(const Tensor& x, Size2 size, bool align_corners = false);

}  // namespace dyseg
