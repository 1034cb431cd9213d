#pragma once

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// loss.backward(), during which the parameters' gradients, with what earlier calls left in them, are summed over the
/// ranks. Outside a GlobalBatch it is just backward().
void backward_over_ranks(const Tensor& loss, const NamedTensors& parameters);

}  // namespace dyseg
