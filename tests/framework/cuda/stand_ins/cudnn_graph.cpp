// cuDNN's graph API: descriptors, engines and plans.
#include "cudnn_attention.h"
#include "cudnn_convolution.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)

namespace {

struct Engine {
  std::vector<cudnnBackendNumericalNote_t> notes;
  int64_t workspace_bytes;
  float milliseconds = 2;
};

constexpr int kCompiledAtRunTime = 2;
constexpr int kFallback = 4;
constexpr int kAttention = 5;  // Its backward pass is the next.

const Engine& engine(int number) {
  static const std::vector<Engine> all{
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, 4096},
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 4096},
      {{}, 0},
      {{}, 3 << 20, 1},  // The fastest, although the heuristics rank it low.
      {{}, 0},
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 0},
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 4096}};
  return all.at(number);
}

Descriptor& of(cudnnBackendDescriptor_t handle) {
  if (handle == nullptr) throw Refusal{"a descriptor is null"};
  return *static_cast<Descriptor*>(handle);
}

size_t bytes_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ||
                    type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return wide ? 8 : 4;
}

std::vector<int> engines_for(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  if (Attention::is_meant_by(graph)) {
    if (faults().fuses_nothing) return {};
    return {kAttention + (Attention(graph).is_backward() ? 1 : 0)};
  }
  const Convolution asked(graph);
  if (!asked.has_precompiled_engines() || (faults().fuses_nothing && !asked.is_bare())) return {};
  if (mode == CUDNN_HEUR_MODE_FALLBACK) return {kFallback};
  return {0, 1, 2, 3};
}

int64_t read_attribute(const Descriptor& from, Attribute name, int64_t capacity, void* values) {
  const auto give = [&]<class T>(const std::vector<T>& items) {
    std::copy_n(items.begin(), std::min(capacity, std::ssize(items)), static_cast<T*>(values));
    return std::ssize(items);
  };
  const auto fill = [&](int64_t i, const Descriptor* graph, int number) {
    Descriptor& result = of(static_cast<cudnnBackendDescriptor_t*>(values)[i]);
    result = {result.type, {}, true, graph, number};
  };
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const Descriptor& graph = from.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    const std::vector<int> ranked = engines_for(graph, from.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE));
    for (int64_t i = 0; i < std::min(capacity, std::ssize(ranked)); ++i) fill(i, &graph, ranked[i]);
    return std::ssize(ranked);
  }
  if (name == CUDNN_ATTR_ENGINECFG_ENGINE) return fill(0, from.graph, from.engine), 1;
  if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) return give(engine(from.engine).notes);
  const bool is_compiled_late = from.engine == kCompiledAtRunTime || from.engine >= kAttention;
  if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE)
    return give(std::vector(is_compiled_late ? 1 : 0, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
  require(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "this attribute cannot be read");
  return give(std::vector{engine(from.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine).workspace_bytes});
}

std::function<void()> work_of(const Descriptor& config, const Descriptor& pack) {
  if (config.engine >= kAttention) {
    Attention attention(*config.graph);
    attention.bind(pack);
    return [attention] { attention.run(); };
  }
  Convolution convolution(*config.graph);
  convolution.bind(pack);
  counters().fused_convolutions += convolution.is_bare() ? 0 : 1;
  return [convolution, as_tf32 = !engine(config.engine).notes.empty()] { convolution.run(as_tf32); };
}

void execute(cudnnHandle_t handle, const Descriptor& plan, const Descriptor& pack) {
  require(plan.finalized && pack.finalized && plan.one<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) == handle,
          "the plan or the pack is not ready");
  const Descriptor& config = plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  require(config.engine != faults().failing_engine, "the engine failed");
  const std::function<void()> work = work_of(config, pack);
  void* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const Engine& chosen = engine(config.engine);
  if (chosen.workspace_bytes > 0) require_device_memory(workspace, chosen.workspace_bytes, 16);
  counters().last_engine = config.engine;
  enqueue(handle->stream, [=, &chosen] {
    for (const int64_t at : {int64_t{0}, chosen.workspace_bytes - 1}) {
      if (chosen.workspace_bytes > 0) static_cast<char*>(workspace)[at] = 1;
    }
    work();
    take_time(chosen.milliseconds);
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* created) {
  *created = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete static_cast<Descriptor*>(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  return checked(CUDNN_STATUS_BAD_PARAM, [&] {
    require(!of(descriptor).finalized && count > 0, "the descriptor is finalized, or there is nothing to set");
    of(descriptor).attributes[name].assign(static_cast<const char*>(values), count * bytes_of(type));
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t capacity, int64_t* count,
                                       void* values) {
  return checked(CUDNN_STATUS_BAD_PARAM, [&] {
    require(of(descriptor).finalized, "the descriptor is not finalized");
    *count = read_attribute(of(descriptor), name, capacity, values);
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return checked(CUDNN_STATUS_BAD_PARAM, [&] {
    Descriptor& own = of(descriptor);
    if (own.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) view_of(own);
    if (own.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && !Attention::is_meant_by(own))
      static_cast<void>(Convolution(own));
    own.finalized = true;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  return checked(CUDNN_STATUS_EXECUTION_FAILED, [&] { execute(handle, of(plan), of(pack)); });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
