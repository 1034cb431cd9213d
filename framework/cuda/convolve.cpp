// Which engine a convolution runs on. Timing them takes seconds, so it is done only for work that repeats, or on
// request.
#include <algorithm>

#include <dyseg/framework/cuda/backend.h>
#include <dyseg/framework/cuda/graph.h>
#include <dyseg/framework/replay/recording.h>

namespace dyseg::cuda {

void CudaBackend::convolve(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                           const Tensor& y, const Epilogue& epilogue) {
  const auto lock = use_libraries();
  const Operands operands{x, w, y, epilogue};
  const Fusion fusion = options_.path == GpuPath::Plain ? Fusion() : epilogue.fusion_into(operands.result_of(pass));
  const auto plan = plan_for({convolution, pass, x.dtype(), fusion}, operands);
  Capture* capture = Capture::current();
  if (capture == nullptr) return plan->run_or_give_way(operands);
  plan->run(operands);
  capture->kept.emplace_back(*plan);
}

std::shared_ptr<ConvolutionPlan> CudaBackend::plan_for(const ConvolutionKind& kind, const Operands& operands) {
  const bool may_time = options_.autotune || (options_.path != GpuPath::Plain && !options_.deterministic);
  const std::string subject =
      fmt::format("{} {}{}", kind.describe(), name_of(options_.precision), options_.deterministic ? " repeatable" : "");
  if (may_time && !fastest_engines_) fastest_engines_.emplace(identity_, "engines.txt");
  const auto plan = plans_.get(may_time ? subject + " timed" : subject, [&] {
    ConvolutionPlan made(kind, options_, {cudnn_});
    if (const auto rank = may_time ? fastest_engines_->find(subject) : std::nullopt) made.adopt(*rank);
    return made;
  });
  if (!may_time || plan->is_tuned() || Recording::capturing() || !(options_.autotune || Recording::warming_up()))
    return plan;
  Observer::notify(&Observer::on_host_work, "times cuDNN's engines");
  if (const auto rank = plan->tune(operands, [&](const auto& work) { return milliseconds_of(work); }))
    fastest_engines_->keep(subject, *rank);
  return plan;
}

// Many convolutions take less time than the call that starts them, so they are timed in the form that they will run in.
float CudaBackend::milliseconds_of(const std::function<void()>& work) const {
  constexpr int kRuns = 3;
  const auto repeatedly = [&] {
    for (int i = 0; i < kRuns; ++i) work();
  };
  work();  // The first run loads the kernel.
  std::optional<Executable> graph;
  if (options_.path == GpuPath::Graphs) graph.emplace(Device::cuda(index_), timing_stream_, repeatedly).launch();
  const Event start(cudaEventDefault);
  const Event end(cudaEventDefault);
  start.record(stream_);
  if (graph) {
    graph->launch();
  } else {
    repeatedly();
  }
  end.record(stream_);
  return end.milliseconds_since(start) / kRuns;
}

// Only an allowance: an engine whose workspace does not fit gives way to the next.
size_t CudaBackend::workspace_bytes(const Convolution& convolution, Convolution::Pass /*pass*/) const {
  return std::min<size_t>((convolution.x.count() + convolution.y.count() + convolution.w.count()) * sizeof(float),
                          size_t{256} << 20);
}

}  // namespace dyseg::cuda
