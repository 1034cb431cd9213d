#pragma once

#include <dyseg/framework/op_description.h>

namespace dyseg {

/// Each pixel of q becomes the mean of v's pixels, weighted by softmax(scale q k'). Each head has an equal share of the
/// channels, and a scale of 0 stands for one over the root of that. `inputs` is {q, k, v}; or {q, kv} or {qkv}, where a
/// tensor's channels are those of several, one after the other.
Tensor attention(const Tensors& inputs, int64_t heads, float scale = 0);

/// How many pixels each one attends to; 0 if the call is of another op.
int64_t attended_keys(const OpCall& call);

}  // namespace dyseg
