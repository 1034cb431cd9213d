// Changes to all of a network's gradients or weights, in place and with a launch or two. None waits for the device.
#pragma once

#include <dyseg/framework/tensor.h>

namespace dyseg {

// These pass over parameters that have no gradient.

void scale_gradients(const NamedTensors& parameters, float factor);
void clamp_gradients(const NamedTensors& parameters, float least, float most);
/// Scales them down, if that is needed for all together to have at most this L2 norm.
void limit_gradient_norm(const NamedTensors& parameters, float most);

/// average += share * (current - average), by name.
void move_towards(const NamedTensors& average, const NamedTensors& current, float share);

}  // namespace dyseg
