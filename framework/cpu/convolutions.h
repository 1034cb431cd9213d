#pragma once

#include <dyseg/framework/backend/backend.h>

namespace dyseg::cpu {

/// True of the 3 x 3 convolutions that keep the size, and fill their tiles well enough
/// to gain. It depends on the shapes alone.
bool suits_winograd(const Convolution& convolution);

size_t winograd_workspace_bytes(const Convolution& convolution, Convolution::Pass pass);

/// As Backend::convolve. The result does not depend on the number of threads.
void convolve_by_winograd(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                          const Tensor& y, const Epilogue& epilogue);

/// True if each channel has filters of its own, of at most 31 x 31.
bool is_depthwise(const Convolution& convolution);

/// For the input with each channel once for each of its filters.
size_t depthwise_workspace_bytes(const Convolution& convolution);

/// As Backend::convolve. The result does not depend on the number of threads.
void convolve_depthwise(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                        const Tensor& y, const Epilogue& epilogue);

}  // namespace dyseg::cpu
