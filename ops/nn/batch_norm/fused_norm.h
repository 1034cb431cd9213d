// Batch norm, the shortcut and ReLU in our own kernels: two passes over memory forward, and two backward.
#pragma once

#include <dyseg/ops/ops.h>

namespace dyseg {

/// `op` has the inputs x, scale, bias, mean, variance and shortcut, in this order.
Tensor record_fused_norm(const Op& op, const Tensor& x, const BatchNormTensors& tensors,
                         const BatchNormOptions& options, const NormTail& tail);

}  // namespace dyseg
