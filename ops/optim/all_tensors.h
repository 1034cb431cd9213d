// Changes to all of a network's gradients or weights, in place and with a launch or two. None waits for the device.
#pragma once

#include <functional>
#include <optional>

#include <dyseg/framework/tensor.h>

namespace dyseg {

// These pass over parameters that have no gradient.

void scale_gradients(const NamedTensors& parameters, float factor);
void clamp_gradients(const NamedTensors& parameters, float least, float most);
/// Scales them down, if that is needed for all together to have at most this L2 norm.
void limit_gradient_norm(const NamedTensors& parameters, float most);

/// average += share * (current - average), by name.
void move_towards(const NamedTensors& average, const NamedTensors& current, float share);

/// Keeps a run from training on after its loss has stopped being finite, without waiting for the device.
class DivergenceGuard {
 public:
  explicit DivergenceGuard(Device device) : first_bad_step_(full({}, -1, device, DType::Int64)) {}
  /// The step is a live value.
  void watch(const Tensor& loss, const std::function<int64_t()>& step) const;
  /// Waits for the device.
  std::optional<int64_t> first_bad_step() const;
  /// On the device. Negative while all is well.
  const int64_t* flag() const { return first_bad_step_.data<int64_t>(); }

 private:
  Tensor first_bad_step_;
};

}  // namespace dyseg
