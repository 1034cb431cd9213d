#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>

#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/cuda/cudnn/convolution_plan.h>

namespace dyseg::cuda {

ConvolutionPlan::ConvolutionPlan(const ConvolutionKind& kind, const ComputeOptions& options, PlanTarget target)
    : kind_(kind), target_(std::move(target)), engine_(best_ranked(options)) {}

ConvolutionPlan::Engine ConvolutionPlan::best_ranked(const ComputeOptions& options) {
  const auto allowed = [&](const Descriptor& graph, cudnnBackendHeurMode_t mode) {
    return allowed_configs(graph, mode, Engines::Precompiled, options, target_);
  };
  const Descriptor bare =
      graphs_.emplace_back(describe_graph({kind_.convolution, kind_.pass, kind_.dtype}, target_.handle));
  const std::vector<Descriptor> recommended = allowed(bare, CUDNN_HEUR_MODE_A);
  if (kind_.fusion != Fusion()) {
    const Descriptor& fused = graphs_.emplace_back(describe_graph(kind_, target_.handle));
    configs_ = allowed(fused, CUDNN_HEUR_MODE_A);
    // In the place of a recommended engine, a fallback would cost more than the pass that it saves.
    if (configs_.empty() && recommended.empty()) configs_ = allowed(fused, CUDNN_HEUR_MODE_FALLBACK);
    fusing_ = configs_.size();
  }
  std::ranges::copy(recommended, std::back_inserter(configs_));
  std::ranges::copy(allowed(bare, CUDNN_HEUR_MODE_FALLBACK), std::back_inserter(configs_));
  if (const auto engine = find_engine(0)) return *engine;
  fail_in_context(fmt::format("cuDNN has no {} engine for input {} and weight {}. Try another --precision.",
                              name_of(options.precision), kind_.convolution.x, kind_.convolution.w));
}

std::optional<ConvolutionPlan::Engine> ConvolutionPlan::find_engine(size_t first) const {
  for (size_t rank = first; rank < configs_.size(); ++rank) {
    const auto plan = try_plan(configs_[rank], target_);
    if (!plan) continue;
    const int64_t bytes = workspace_bytes_of(*plan);
    if (bytes <= kLargestWorkspace) return Engine{*plan, bytes, rank};
  }
  return std::nullopt;
}

std::function<void()> ConvolutionPlan::prepare(const Engine& engine, const Operands& operands) const {
  const Tensor& result = operands.result_of(kind_.pass);
  const Fusion fusion = engine.rank < fusing_ ? kind_.fusion : Fusion();
  const bool adds_afterwards = kind_.fusion.accumulates && !fusion.accumulates;
  Operands given = operands;
  if (adds_afterwards) given.result_of(kind_.pass) = empty_like(result);
  const Tensor workspace = empty({std::max<int64_t>(engine.workspace_bytes, 1)}, result.device(), DType::UInt8);
  return [=, this, plan = engine.plan] {
    DYSEG_CUDNN(cudnnSetStream, target_.handle, activate(result.device()));
    DYSEG_CUDNN(cudnnBackendExecute, target_.handle, plan.get(), describe_pointers(given, fusion, workspace).get());
    LaunchCounter::note_product();
    if (adds_afterwards) return accumulate(result, given.result_of(kind_.pass));
    if (fusion == Fusion()) given.epilogue.apply(result);
  };
}

void ConvolutionPlan::run(const Operands& operands) const { prepare(latest_.value_or(engine_), operands)(); }

void ConvolutionPlan::run_or_give_way(const Operands& operands) {
  std::exception_ptr first_failure;
  bool lacked_memory = false;  // That may pass, so the engine keeps its place.
  for (std::optional engine = engine_; engine; engine = find_engine(engine->rank + 1)) {
    try {
      prepare(*engine, operands)();
      latest_ = engine;
      if (!lacked_memory) engine_ = *engine;
      return;
    } catch (const Error& error) {
      lacked_memory = lacked_memory || dynamic_cast<const OutOfMemory*>(&error) != nullptr;
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  std::rethrow_exception(first_failure);
}

// Fewer engines fuse, so the best one without fusion may win in spite of its extra pass.
std::vector<ConvolutionPlan::Engine> ConvolutionPlan::engines_worth_timing() const {
  constexpr size_t kMostOfEachSort = 10;
  std::vector<Engine> engines;
  for (const auto& [first, end] : {std::pair<size_t, size_t>(0, fusing_), {fusing_, configs_.size()}}) {
    const size_t most = engines.size() + kMostOfEachSort;
    for (auto engine = find_engine(first); engine && engine->rank < end; engine = find_engine(engine->rank + 1)) {
      engines.push_back(*engine);
      if (engines.size() == most) break;
    }
  }
  return engines;
}

std::optional<int64_t> ConvolutionPlan::tune(Operands operands, const Timer& milliseconds_of) {
  tuned_ = true;
  const Tensor result = operands.result_of(kind_.pass);
  float best = std::numeric_limits<float>::infinity();
  bool all_fitted = true;
  for (const Engine& engine : engines_worth_timing()) {
    try {
      // Each run would add to the result again.
      if (kind_.fusion.accumulates) operands.epilogue.addend = operands.result_of(kind_.pass) = result.clone();
      const float milliseconds = milliseconds_of(prepare(engine, operands));
      if (milliseconds < best) engine_ = engine;
      best = std::min(best, milliseconds);
    } catch (const OutOfMemory&) {
      all_fitted = false;
    } catch (const Error&) {
      continue;
    }
  }
  return all_fitted && std::isfinite(best) ? std::optional<int64_t>(engine_.rank) : std::nullopt;
}

void ConvolutionPlan::adopt(int64_t rank) {
  const auto engine = find_engine(rank);
  tuned_ = engine && std::cmp_equal(engine->rank, rank);
  if (engine && tuned_) engine_ = *engine;
}

}  // namespace dyseg::cuda
