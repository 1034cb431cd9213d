// On a GPU's tuned path, a float32 weight that trains in bfloat16 keeps a bfloat16 copy. The optimiser writes both, and
// reads the gradient as the convolution gave it, so that no step converts either.
#pragma once

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// The values of a leaf as bfloat16, outside the graph: its copy, if it has one or is being trained.
Tensor bf16_weight(const Tensor& weight);
/// Undefined if there is none, or if the weight has been written since.
Tensor current_bf16_copy(const Tensor& weight);
/// Says that the weight's last write goes to its copy too.
void keep_bf16_copy_current(const Tensor& weight);
/// What the copy takes; zero without one.
size_t bf16_copy_bytes(const Tensor& weight);

/// As Tensor::grad(), in the type that it came in.
const Tensor& unconverted_gradient(const Tensor& leaf);
bool is_leaf(const Tensor& tensor);

}  // namespace dyseg
