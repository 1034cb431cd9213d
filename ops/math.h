// Functions of numbers, beyond those of ops.h. All but argsort() have gradients.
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

/// The gradient at 0 is 0.
Tensor abs(const Tensor& x);
Tensor pow(const Tensor& x, float exponent);
/// Either bound may be infinite. The gradient passes from one to the other, both included.
Tensor clamp(const Tensor& x, float least, float most);
/// log(softmax(x)), without underflow.
Tensor log_softmax(const Tensor& x, int axis = 1);

/// Equal values keep their order.
Tensor sort(const Tensor& x, int axis, bool descending = false);
/// The int32 position along `axis` that each of sort()'s values came from.
Tensor argsort(const Tensor& x, int axis, bool descending = false);

/// Over `axes`, which stay with extent 1. The gradient goes to the first maximum.
Tensor max(const Tensor& x, const std::vector<int>& axes);

}  // namespace dyseg
