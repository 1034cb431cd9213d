#include <cmath>

#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

struct Mode {
  const char* name;
  ComputeOptions options;
};

constexpr Mode kModes[] = {
    {"fp32 plain", {Precision::Fp32}},
    {"tf32 plain", {Precision::Tf32, false}},
    {"bf16 plain", {Precision::Bf16, false}},
    {"fp32 tuned", {.precision = Precision::Fp32, .fused_norm = true, .path = GpuPath::Graphs}},
    {"tf32 tuned", {.precision = Precision::Tf32, .fused_norm = true, .path = GpuPath::Graphs}},
    {"bf16 tuned",
     {.precision = Precision::Bf16, .deterministic = false, .fused_norm = true, .path = GpuPath::Graphs}}};

CheckResults expected_of(const SelfCheck& check) {
  const PlainOps plain;
  CheckResults on_cpu = check.run(Device::cpu());
  if (check.exactly) on_cpu[0] = check.exactly();
  return on_cpu;
}

}  // namespace

double worst_error(const CheckResults& found, const CheckResults& expected) {
  DYSEG_CHECK(found.size() == expected.size(), "{} results instead of {}", found.size(), expected.size());
  double worst = 0;
  for (size_t k = 0; k < found.size(); ++k) {
    double difference = 0;
    double size = 1e-30;
    for (size_t i = 0; i < expected[k].size(); ++i) {
      difference += std::pow(found[k].at(i) - expected[k][i], 2);
      size += std::pow(expected[k][i], 2);
    }
    if (std::isnan(difference)) return difference;
    worst = std::max(worst, std::sqrt(difference / size));
  }
  return worst;
}

double error_past_chance(const SelfCheck& check, double allowed,
                         const std::function<double(const SelfCheck&)>& measure) {
  const double error = measure(check);
  return error > allowed && check.on_other_inputs ? error_past_chance(check.on_other_inputs(), allowed, measure)
                                                  : error;
}

double tolerance_of(Precision precision) {
  if (precision == Precision::Fp32) return 1e-4;
  return precision == Precision::Tf32 ? 3e-3 : 3e-2;
}

int run_self_checks(Device device, const std::vector<SelfCheck>& checks) {
  std::vector<Mode> modes(kModes, kModes + (device == Device::cpu() ? 1 : std::size(kModes)));
  if (std::erase_if(modes, [&](const Mode& mode) { return !supports(device, mode.options.precision); }) > 0)
    log_info("This GPU has neither tf32 nor bf16, so only fp32 is checked.");
  std::string table = fmt::format("\n  {:<26}", "");
  for (const Mode& mode : modes) table += fmt::format("{:>14}", mode.name);
  std::string reasons;
  int failures = 0;
  for (const SelfCheck& check : checks) {
    const CheckResults expected = expected_of(check);
    table += fmt::format("\n  {:<26}", check.name);
    for (const Mode& mode : modes) {
      const double allowed = tolerance_of(mode.options.precision) * check.leeway;
      double error = NAN;
      try {
        configure(device, mode.options);
        error = error_past_chance(check, allowed, [&](const SelfCheck& drawn) {
          return worst_error(drawn.run(device), &drawn == &check ? expected : expected_of(drawn));
        });
      } catch (const std::exception& failure) {
        reasons += fmt::format("\n  {} in {}: {}", check.name, mode.name, failure.what());
      }
      const bool passed = error <= allowed;
      failures += passed ? 0 : 1;
      table += fmt::format("{:>14}", fmt::format("{}{:.1e}", passed ? "" : "FAIL ", error));
    }
  }
  configure(device, {});
  log_info("Relative errors against the CPU:{}{}", table, reasons);
  log_info("{} of {} checks failed.", failures, checks.size() * modes.size());
  return failures;
}

}  // namespace dyseg
