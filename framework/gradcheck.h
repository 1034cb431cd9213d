// Checks a backward function against its forward.
#pragma once

#include <functional>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

struct GradcheckOptions {
  float step = 1.0F / 256;  ///< For inputs of about unit size.
  float tolerance = 1e-3F;  ///< As a share of an input's largest slope.
};

/// Compares the gradients of `function` with its slopes over a small step, for each input that requires a gradient.
/// Of more than 256 elements, an even sample is checked. Inputs may lie on any device, and are left as they are.
/// Throws an Error that names the first wrong element; also if float32 is too coarse to tell, or no slope was seen.
void gradcheck(const std::function<Tensor(const std::vector<Tensor>&)>& function, const std::vector<Tensor>& inputs,
               const GradcheckOptions& options = {});

/// Standard normal values that require a gradient.
Tensor random_input(const Shape& shape, uint64_t seed, Device device = Device::cpu());

}  // namespace dyseg
