#include <future>
#include <set>

#include <dyseg/engine/jobs/path_check.h>
#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/framework/backend/device_state.h>
#include <dyseg/framework/support/card_notes.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/ops/nn/attention.h>

namespace dyseg {
namespace {

/// What differs, or "".
std::string compare(const SelfCheck& check, Device device, const ComputeOptions& tuned) {
  configure(device, {.precision = tuned.precision});
  const auto expected = check.run(device);
  configure(device, tuned);
  const double error = worst_error(check.run(device), expected);
  const double allowed = check.leeway * tolerance_of(tuned.precision);
  if (error <= allowed) return "";
  return fmt::format("in {} it is off by {:.1e}, where {:.0e} is allowed", name_of(tuned.precision), error, allowed);
}

/// As DINOv2 has it: heads of 64 channels, and a number of tokens that fills no block.
SelfCheck fused_attention() {
  const Shape tokens{2, 128, 131, 1};
  return check_of("attention", {tokens, tokens, tokens}, [](const Tensors& t) {
    const auto rounded = [&](size_t i) { return cast(t[i], DType::BFloat16); };
    return Tensors{attention(rounded(0), rounded(1), rounded(2), 2)};
  });
}

std::string compare_paths(Device device, const ComputeOptions& options) {
  // Rounding hides small faults in the other precisions, so fp32 is always checked.
  for (const Precision precision : std::set{Precision::Fp32, options.precision}) {
    const ComputeOptions tuned{.precision = precision, .fused_norm = options.fused_norm, .path = options.path};
    if (std::string difference = compare(small_job(), device, tuned); !difference.empty()) return difference;
  }
  if (options.precision != Precision::Bf16) return "";
  // The fused backward pass does not repeat its bits.
  const std::string difference =
      compare(fused_attention(), device, {.precision = Precision::Bf16, .deterministic = false, .path = options.path});
  return difference.empty() ? "" : "with attention " + difference;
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
