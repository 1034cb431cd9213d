// Values that change from step to step, such as a rate or a random key. A graph would freeze them as a kernel's
// arguments, so kernels read them from the device's memory.
#pragma once

#include <cstring>
#include <functional>

#include <dyseg/framework/tensor.h>

namespace dyseg {

using FillValues = std::function<void(void* on_host)>;

/// A tensor whose stored elements `fill` writes once for each time that the calling work runs: at once or, under a
/// Replay, before each launch and in the order of the calls. So it must not refer to the caller's locals.
Tensor live_tensor(const Shape& shape, Device device, DType dtype, FillValues fill);

inline Tensor live_values(Device device, size_t bytes, FillValues fill) {
  return live_tensor({static_cast<int64_t>(bytes)}, device, DType::UInt8, std::move(fill));
}

/// For a change on the host that belongs to each run.
inline void at_each_run(Device device, std::function<void()> change) {
  live_values(device, 0, [change = std::move(change)](void* /*on_host*/) { change(); });
}

/// Of the one value that `compute` returns.
template <class Compute>
Tensor live_value(Device device, const Compute& compute) {
  return live_values(device, sizeof compute(), [compute](void* on_host) {
    const auto value = compute();
    std::memcpy(on_host, &value, sizeof value);
  });
}

template <class T>
const T* values_in(const Tensor& live) {
  return static_cast<const T*>(live.raw());
}

}  // namespace dyseg
