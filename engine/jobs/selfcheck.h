#pragma once

#include <functional>
#include <string>
#include <vector>

#include <dyseg/framework/device.h>
#include <dyseg/framework/tensor.h>
#include <dyseg/framework/value.h>

namespace dyseg {

using CheckResults = std::vector<std::vector<float>>;

/// A computation to compare between devices.
struct SelfCheck {
  std::string name;
  std::function<CheckResults(Device)> run;
  double leeway = 1;  ///< Times the precision's tolerance.
  /// The first result in float64, if that is known.
  std::function<std::vector<float>()> exactly = nullptr;
  /// The same check on other inputs, for one that a single ReLU or maximum can fail by rounding the other way.
  std::function<SelfCheck()> on_other_inputs = nullptr;
};

/// Of work that is no single op, on normal inputs that are exact in bfloat16. If its first result depends on them,
/// their gradients are compared too.
SelfCheck check_of(const std::string& name, const std::vector<Shape>& shapes,
                   const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& work);

/// Every described op on its cases, the optimisers, and each small_job().
std::vector<SelfCheck> self_checks();
/// Training steps of a small model of that type and then its inference, each often enough to be replayed. PSPNet stands
/// for a type that is not built in.
SelfCheck small_job(const std::string& model_type, int draw = 0);

/// Relative, in the L2 norm.
double worst_error(const CheckResults& found, const CheckResults& expected);
/// measure(check). If that is more than `allowed` and the check has other inputs, those decide: a fault shows on any.
double error_past_chance(const SelfCheck& check, double allowed,
                         const std::function<double(const SelfCheck&)>& measure);
/// A few times the format's rounding.
double tolerance_of(Precision precision);

/// Runs them on `device` in each precision that it has, against the CPU without its fast paths, and logs a table. It
/// goes on after a failure, and returns how many there were.
int run_self_checks(Device device, const std::vector<SelfCheck>& checks);

// How far a job may take a GPU's tuned path. dyseg cannot be tried on every card, so it tries that path on each card
// that it meets.

/// True if all components that `configs` name take bfloat16 and can be replayed.
bool runs_tuned(const std::vector<Value>& configs);
/// `options`, but if they do not, then without bf16 and graphs. The log says so.
ComputeOptions allowed_by(Device device, const std::vector<Value>& configs, ComputeOptions options);

/// Whether a small job with a model of the same type gives the same on `options.path` as on the plain one. If not, it
/// warns and says what to report. A pass is noted on disk, for this card, driver, cuDNN and dyseg. The device keeps the
/// options that it had.
bool passes_path_check(Device device, const ComputeOptions& options, const Value& model);

}  // namespace dyseg
