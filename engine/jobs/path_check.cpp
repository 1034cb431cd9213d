#include <future>
#include <set>

#include <fmt/ranges.h>

#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/card_notes.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// What differs, or "".
std::string compare(const SelfCheck& check, Device device, const ComputeOptions& tuned) {
  const double allowed = check.leeway * tolerance_of(tuned.precision);
  const double error = error_past_chance(check, allowed, [&](const SelfCheck& drawn) {
    configure(device, {.precision = tuned.precision});
    const CheckResults expected = drawn.run(device);
    configure(device, tuned);
    return worst_error(drawn.run(device), expected);
  });
  if (error <= allowed) return "";
  return fmt::format("in {} it is off by {:.1e}, where {:.0e} is allowed", name_of(tuned.precision), error, allowed);
}

/// As DINOv2 has it: one tensor, heads of 64 channels, and a number of tokens that fills no block.
SelfCheck fused_attention() {
  return check_of("attention", {{2, 3 * 128, 131, 1}},
                  [](const Tensors& t) { return Tensors{attention({cast(t[0], DType::BFloat16)}, 2)}; });
}

std::string compare_paths(Device device, const ComputeOptions& options, const SelfCheck& job) {
  // Rounding hides small faults in the other precisions, so fp32 is always checked.
  for (const Precision precision : std::set{Precision::Fp32, options.precision}) {
    const ComputeOptions tuned{.precision = precision, .fused_norm = options.fused_norm, .path = options.path};
    if (std::string difference = compare(job, device, tuned); !difference.empty()) return difference;
  }
  if (options.precision != Precision::Bf16) return "";
  // The fused backward pass does not repeat its bits.
  const std::string difference =
      compare(fused_attention(), device, {.precision = Precision::Bf16, .deterministic = false, .path = options.path});
  return difference.empty() ? "" : "with attention " + difference;
}

std::string type_of(const Value& config) {
  return config["type"].kind() == Value::Kind::Scalar ? config["type"].as_text() : "";
}

void find_untuned(const Value& config, std::set<std::string>& names) {
  if (config.kind() != Value::Kind::Map && config.kind() != Value::Kind::List) return;
  for (const Component* component : registered_components()) {
    const bool computes = component->kind == SegmentationModel::kKind || component->kind == Backbone::kKind ||
                          component->kind == Loss::kKind;
    if (computes && component->name == type_of(config) && !component->runs_tuned) names.insert(component->name);
  }
  for (const Value& child : config.kind() == Value::Kind::Map ? config.as_map() : config.as_list())
    find_untuned(child, names);
}

std::set<std::string> untuned_in(const std::vector<Value>& configs) {
  std::set<std::string> names;
  for (const Value& config : configs) find_untuned(config, names);
  return names;
}

}  // namespace

bool runs_tuned(const std::vector<Value>& configs) { return untuned_in(configs).empty(); }

ComputeOptions allowed_by(Device device, const std::vector<Value>& configs, ComputeOptions options) {
  const std::set<std::string> untuned = untuned_in(configs);
  if (untuned.empty() || (options.precision != Precision::Bf16 && options.path != GpuPath::Graphs)) return options;
  const bool on_cpu = device == Device::cpu();
  options.precision = std::min(options.precision, on_cpu ? Precision::Fp32 : Precision::Tf32);
  options.path = std::min(options.path, GpuPath::Eager);
  log_info("The job runs in {}{}, because {} {} not declare kRunsTuned. See docs/ops.md.", name_of(options.precision),
           on_cpu ? "" : " and without CUDA graphs", fmt::join(untuned, " and "), untuned.size() == 1 ? "does" : "do");
  return options;
}

bool passes_path_check(Device device, const ComputeOptions& options, const Value& model) {
  const SelfCheck job = small_job(type_of(model));
  CardNotes passed(identity_of(device), "checks.txt");
  const std::string subject = fmt::format("{} {} {} {}", job.name, options.path == GpuPath::Graphs ? "graphs" : "eager",
                                          name_of(options.precision), options.fused_norm ? "fused" : "cuDNN");
  if (passed.find(subject) == 1) return true;

  log_info("Checking the tuned path on this GPU, which happens once for each kind of model.");
  const ComputeOptions before = options_of(device);
  std::string difference;
  try {
    // On a thread of its own, which has none of the caller's scopes and leaves its random layers alone.
    difference = std::async(std::launch::async, compare_paths, device, options, job).get();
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
