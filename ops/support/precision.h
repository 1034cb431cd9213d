#pragma once

#include <dyseg/framework/backend/backend.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

inline bool on_tuned_path(const Tensor& x) { return backend(x.device()).options().path != GpuPath::Plain; }
inline bool multiplies_bfloat16(Device device) { return backend(device).convolution_type() == DType::BFloat16; }

/// x in the type that its device's convolutions take.
inline Tensor for_convolution(const Tensor& x) {
  if (!x.defined() || (x.dtype() != DType::Float32 && !is_bfloat16(x))) return x;
  return cast(x, backend(x.device()).convolution_type());
}

/// The same for a weight. On the tuned path a leaf gives its bfloat16 copy, and gets its gradient as that comes.
Tensor weight_for_convolution(const Tensor& weight);

}  // namespace dyseg
