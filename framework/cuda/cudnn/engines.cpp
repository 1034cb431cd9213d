#include <algorithm>
#include <array>

#include <dyseg/framework/cuda/cudnn/engines.h>

namespace dyseg::cuda {
namespace {

std::vector<Descriptor> ranked_configs(const Descriptor& graph, cudnnBackendHeurMode_t mode, const PlanTarget& target) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
#if CUDNN_VERSION >= 90800
  if (target.device_properties) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.device_properties);
#endif
  if (!heuristics.try_finalize()) return {};

  const int64_t offered = heuristics.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  std::vector<Descriptor> configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  handles.reserve(offered);
  for (int64_t i = 0; i < offered; ++i)
    handles.push_back(configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get());
  const int64_t filled = heuristics.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, offered,
                                         static_cast<void*>(handles.data()));
  configs.erase(configs.begin() + std::min(filled, offered), configs.end());
  return configs;
}

template <class Note>
bool has_note(const Descriptor& engine, Descriptor::Attribute name, cudnnBackendAttributeType_t type,
              const std::vector<Note>& wanted) {
  std::array<Note, 32> notes{};
  const auto end = notes.begin() + engine.read(name, type, notes.size(), notes.data());
  return std::find_first_of(notes.begin(), end, wanted.begin(), wanted.end()) != end;
}

std::vector<cudnnBackendNumericalNote_t> refused_notes(const ComputeOptions& options) {
  std::vector notes{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
  // On float tensors, tensor cores mean TF32.
  if (options.precision == Precision::Fp32) notes.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  if (options.deterministic) notes.push_back(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  return notes;
}

bool acceptable(const Descriptor& config, Engines engines, const ComputeOptions& options) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&handle));
  if (has_note(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, refused_notes(options)))
    return false;
  return engines == Engines::All || !has_note(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                              std::vector{CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION});
}

}  // namespace

std::vector<Descriptor> allowed_configs(const Descriptor& graph, cudnnBackendHeurMode_t mode, Engines engines,
                                        const ComputeOptions& options, const PlanTarget& target) {
  std::vector<Descriptor> configs = ranked_configs(graph, mode, target);
  std::erase_if(configs, [&](const Descriptor& config) { return !acceptable(config, engines, options); });
  return configs;
}

std::optional<Descriptor> try_plan(const Descriptor& config, const PlanTarget& target) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  if (target.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
#if CUDNN_VERSION >= 90800
  if (target.device_properties) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.device_properties);
#endif
  return plan.try_finalize() ? std::optional(plan) : std::nullopt;
}

int64_t workspace_bytes_of(const Descriptor& plan) {
  int64_t bytes = 0;
  plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
  return bytes;
}

}  // namespace dyseg::cuda
