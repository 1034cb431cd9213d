// Functions of numbers, beyond those of ops.h. All have gradients.
#pragma once

#include <dyseg/ops/ops.h>

namespace dyseg {

Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor tanh(const Tensor& x);
/// The exact form, with the error function.
Tensor gelu(const Tensor& x);
/// x sigmoid(x)
Tensor silu(const Tensor& x);
/// x clamp(x + 3, 0, 6) / 6
Tensor hard_swish(const Tensor& x);

/// Over `axes`, which stay with extent 1. The gradient goes to the first maximum.
Tensor max(const Tensor& x, const std::vector<int>& axes);

}  // namespace dyseg
