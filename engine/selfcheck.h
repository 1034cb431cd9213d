#pragma once

#include <functional>
#include <string>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// A computation to compare between devices. Its inputs are normal, and exact in bfloat16.
struct SelfCheck {
  std::string name;
  std::vector<Shape> inputs;
  /// Returns what is compared. If the first result depends on the inputs, so are their gradients.
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> run;
  double leeway = 1;  ///< Times the precision's tolerance.
};

/// Every op, the optimisers, and a whole training step.
std::vector<SelfCheck> self_checks();

/// Runs them on `device` in each precision that it has, against the CPU without its fast paths, and logs a table. It
/// goes on after a failure, and returns how many there were.
int run_self_checks(Device device, const std::vector<SelfCheck>& checks);

}  // namespace dyseg
