#pragma once

#include <dyseg/framework/backend/backend.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

inline bool on_tuned_path(const Tensor& x) { return backend(x.device()).options().path != GpuPath::Plain; }

/// x in the type that its device's convolutions take.
inline Tensor for_convolution(const Tensor& x) {
  if (!x.defined() || (x.dtype() != DType::Float32 && !is_bfloat16(x))) return x;
  return convert(x, backend(x.device()).convolution_type());
}

}  // namespace dyseg
