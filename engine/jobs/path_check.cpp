#include <future>
#include <set>

#include <dyseg/engine/jobs/path_check.h>
#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/framework/backend/device_state.h>
#include <dyseg/framework/support/card_notes.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

/// What differs, or "".
std::string compare_paths(Device device, const ComputeOptions& options) {
  const SelfCheck job = small_job();
  // Rounding hides small faults in the other precisions, so fp32 is always checked.
  for (const Precision precision : std::set{Precision::Fp32, options.precision}) {
    configure(device, {.precision = precision});
    const auto expected = job.run(device);
    configure(device, {.precision = precision, .fused_norm = options.fused_norm, .path = options.path});
    const double error = worst_error(job.run(device), expected);
    const double allowed = job.leeway * tolerance_of(precision);
    if (error <= allowed) continue;
    return fmt::format("in {} it is off by {:.1e}, where {:.0e} is allowed", name_of(precision), error, allowed);
  }
  return "";
}

}  // namespace

bool passes_path_check(Device device, const ComputeOptions& options) {
  CardNotes passed(identity_of(device), "checks.txt");
  const std::string subject = fmt::format("{} {} {}", options.path == GpuPath::Graphs ? "graphs" : "eager",
                                          name_of(options.precision), options.fused_norm ? "fused" : "cuDNN");
  if (passed.find(subject) == 1) return true;

  log_info("Checking the tuned path on this GPU, which happens once.");
  const ComputeOptions before = options_of(device);
  std::string difference;
  try {
    // On a thread of its own, which has none of the caller's scopes and leaves its random layers alone.
    difference = std::async(std::launch::async, compare_paths, device, options).get();
  } catch (const OutOfMemory&) {
    difference = "the check does not fit in the GPU's memory";
  } catch (const Error& error) {
    difference = error.what();
  }
  configure(device, before);
  release_cache(device);
  reset_peak_memory(device);
  if (difference.empty()) {
    passed.keep(subject, 1);
    return true;
  }
  log_line(
      LogLevel::OwnWarning,
      fmt::format("The tuned path failed its check on {}: {}. The job takes the plain path, which is slower. Please "
                  "report this line with the output of `dyseg selfcheck`. `--gpu_path plain` skips the check.",
                  identity_of(device), difference));
  return false;
}

}  // namespace dyseg
