#include <algorithm>
#include <array>
#include <exception>
#include <limits>

#include <dyseg/framework/cuda/convolution_plan.h>

namespace dyseg::cuda {
namespace {

using Pass = Convolution::Pass;

// A tensor keeps its id in all passes, whether it holds values or their gradient.
constexpr int64_t kInputId = 'x';
constexpr int64_t kWeightId = 'w';
constexpr int64_t kOutputId = 'y';
constexpr int64_t kAlignment = 16;

struct PassAttributes {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Attribute x, w, y, geometry, alpha, beta;
};

PassAttributes attributes_of(Pass pass) {
  if (pass == Pass::Forward) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (pass == Pass::DataGradient) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

Descriptor describe_tensor(const Shape& shape, DType dtype, int64_t id) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type_of(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape[0], shape[1], shape[2], shape[3]})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {shape.stride(0), shape.stride(1), shape.stride(2), shape.stride(3)})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kAlignment)
      .finalize();
}

// cuDNN takes the group count from the channels of x and w.
Descriptor describe_geometry(const Convolution& c) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {c.padding.height, c.padding.width})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {c.padding.height, c.padding.width})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {c.dilation.height, c.dilation.width})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {c.stride.height, c.stride.width})
      .finalize();
}

Descriptor describe_graph(const Convolution& c, Pass pass, DType dtype, const PlanTarget& target) {
  const PassAttributes names = attributes_of(pass);
  Descriptor operation(names.operation);
  operation.set(names.x, describe_tensor(c.x, dtype, kInputId))
      .set(names.w, describe_tensor(c.w, dtype, kWeightId))
      .set(names.y, describe_tensor(c.y, dtype, kOutputId))
      .set(names.geometry, describe_geometry(c))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
  if (target.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  return graph.finalize();
}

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

bool acceptable(const Descriptor& config, const ComputeOptions& options) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&handle));
  // Engines that are compiled at run time cannot be tested without a GPU.
  return !has_note(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, refused_notes(options)) &&
         !has_note(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                   std::vector{CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION});
}

std::shared_ptr<CUevent_st> record_event(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  DYSEG_CUDA(cudaEventCreateWithFlags, &event, cudaEventDefault);
  std::shared_ptr<CUevent_st> owner(event, cudaEventDestroy);
  DYSEG_CUDA(cudaEventRecord, event, stream);
  return owner;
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

}  // namespace

ConvolutionPlan::ConvolutionPlan(const Convolution& convolution, Pass pass, DType dtype, const ComputeOptions& options,
                                 PlanTarget target)
    : target_(std::move(target)), graph_(describe_graph(convolution, pass, dtype, target_)) {
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& config : ranked_configs(graph_, mode, target_)) {
      if (acceptable(config, options)) configs_.push_back(config);
    }
  }
  engine_ = find_engine(0);
  DYSEG_CHECK(engine_.has_value(), "cuDNN has no {} engine for input {} and weight {}. Try another --precision.",
              name_of(options.precision), convolution.x, convolution.w);
}

std::optional<ConvolutionPlan::Engine> ConvolutionPlan::find_engine(size_t first) const {
  for (size_t rank = first; rank < configs_.size(); ++rank) {
    const auto plan = try_plan(configs_[rank], target_);
    if (!plan) continue;
    int64_t bytes = 0;
    plan->read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
    if (bytes <= kLargestWorkspace) return Engine{*plan, bytes, rank};
  }
  return std::nullopt;
}

void ConvolutionPlan::execute(const Engine& engine, const Tensor& x, const Tensor& w, const Tensor& y) const {
  const Tensor workspace = empty({std::max<int64_t>(engine.workspace_bytes, 1)}, x.device(), DType::UInt8);
  Descriptor pointers(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pointers.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kInputId, kWeightId, kOutputId})
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::vector{x.raw(), w.raw(), y.raw()})
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.mutable_raw())
      .finalize();
  DYSEG_CUDNN(cudnnBackendExecute, target_.handle, engine.plan.get(), pointers.get());
}

void ConvolutionPlan::run(const Tensor& x, const Tensor& w, const Tensor& y) {
  std::exception_ptr first_failure;
  for (auto engine = engine_; engine; engine = find_engine(engine->rank + 1)) {
    try {
      execute(*engine, x, w, y);
      engine_ = engine;
      return;
    } catch (const Error&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  std::rethrow_exception(first_failure);
}

void ConvolutionPlan::tune(cudaStream_t stream, const Tensor& x, const Tensor& w, const Tensor& y) {
  constexpr int kMostTried = 10;
  constexpr int kTimedRuns = 3;
  float best = std::numeric_limits<float>::infinity();
  auto engine = engine_;
  for (int tried = 0; engine && tried < kMostTried; ++tried, engine = find_engine(engine->rank + 1)) {
    try {
      execute(*engine, x, w, y);  // The first run loads the kernel.
    } catch (const Error&) {
      continue;
    }
    const auto start = record_event(stream);
    for (int i = 0; i < kTimedRuns; ++i) execute(*engine, x, w, y);
    const auto end = record_event(stream);
    float milliseconds = 0;
    DYSEG_CUDA(cudaEventSynchronize, end.get());
    DYSEG_CUDA(cudaEventElapsedTime, &milliseconds, start.get(), end.get());
    if (milliseconds < best) engine_ = engine;
    best = std::min(best, milliseconds);
  }
}

}  // namespace dyseg::cuda
