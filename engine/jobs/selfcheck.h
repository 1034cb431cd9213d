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

/// Every op, the optimisers, and small_job().
std::vector<SelfCheck> self_checks();
/// Training steps of a small PSPNet and then its inference, each often enough to be replayed.
SelfCheck small_job();

using CheckResults = std::vector<std::vector<float>>;
CheckResults results_of(const SelfCheck& check, Device device);
/// Relative, in the L2 norm.
double worst_error(const CheckResults& found, const CheckResults& expected);
/// A few times the format's rounding.
double tolerance_of(Precision precision);

/// Runs them on `device` in each precision that it has, against the CPU without its fast paths, and logs a table. It
/// goes on after a failure, and returns how many there were.
int run_self_checks(Device device, const std::vector<SelfCheck>& checks);

}  // namespace dyseg
