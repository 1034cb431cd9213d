// The CPU's ways to convolve. Feature maps are of either floating type, and weights and their gradients are float32.
#pragma once

#include <dyseg/framework/backend/backend.h>

namespace dyseg::cpu {

inline bool is_pointwise(const Convolution& c) {
  return c.w[2] == 1 && c.w[3] == 1 && c.stride == 1 && c.padding == 0 && c.groups == 1;
}

/// By how much it divides the multiplications: at most 4, if the tiles are full. It is 0 but for the 3 x 3 convolutions
/// that keep the size.
double winograd_gain(const Convolution& convolution);

size_t winograd_workspace_bytes(const Convolution& convolution, Convolution::Pass pass);

/// As Backend::convolve. The result does not depend on the number of threads.
void convolve_by_winograd(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                          const Tensor& y, const Epilogue& epilogue);

/// True if each channel has filters of its own, of at most 31 x 31.
bool is_depthwise(const Convolution& convolution);

/// For the taps, their partial sums, and the input with each channel once for each of its filters.
size_t depthwise_workspace_bytes(const Convolution& convolution, Convolution::Pass pass, DType dtype);

/// As Backend::convolve. The result does not depend on the number of threads.
void convolve_depthwise(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                        const Tensor& y, const Epilogue& epilogue);

/// In bfloat16 it is what oneDNN asks for.
size_t onednn_workspace_bytes(const Convolution& convolution, Convolution::Pass pass, DType dtype);

/// As Backend::convolve, in float32 for any convolution. In bfloat16 it takes no groups, and the weight gradient only
/// of a pointwise one. Then w may have extra input channels, and the forward pass's epilogue a curve.
void convolve_by_onednn(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                        const Tensor& y, const Epilogue& epilogue);

}  // namespace dyseg::cpu
