#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/replay/captured_work.h>
#include <dyseg/framework/replay/replay.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

using Tensors = Replay::Tensors;

Tensors moved_to(Device device, Tensors tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = tensor.to(device);
  }
  return tensors;
}

std::vector<int64_t> kind_of(const Tensors& inputs, int64_t variant, const ComputeOptions& options) {
  std::vector<int64_t> kind{variant, static_cast<int64_t>(options.precision), static_cast<int64_t>(options.path),
                            options.deterministic, options.fused_norm};
  for (const Tensor& input : inputs) {
    kind.push_back(input.defined() ? input.rank() : -1);
    if (!input.defined()) continue;
    kind.insert(kind.end(), {static_cast<int64_t>(input.dtype()), static_cast<int64_t>(input.device().kind)});
    kind.insert(kind.end(), input.shape().begin(), input.shape().end());
  }
  return kind;
}

}  // namespace

Replay::Replay(Device device, std::string subject, Scope scope)
    : device_(device), subject_(std::move(subject)), scope_(scope) {}

Replay::~Replay() = default;

Tensors Replay::run(const Tensors& inputs, int64_t variant, const Work& work) {
  const ComputeOptions options = backend(device_).options();
  if (device_.kind != Device::Kind::Cuda || options.path == GpuPath::Plain) return work(moved_to(device_, inputs));

  const std::vector<int64_t> kind = kind_of(inputs, variant, options);
  const bool repeats = kind_ == kind && (!captured_ || captured_->is_current());
  if (!repeats) release();
  kind_ = kind;
  if (options.path == GpuPath::Graphs) {
    if (on_all_ranks(captured_ != nullptr)) return captured_->run(inputs);
    captured_ = nullptr;
    if (!on_all_ranks(!forbidden_)) forbid("another rank cannot capture it");
    if (on_all_ranks(rehearsed_ && !forbidden_)) capture(inputs, work);
    if (captured_) return captured_->run(inputs);
  }
  return repeats ? rehearse(inputs, work) : work(moved_to(device_, inputs));
}

Tensors Replay::rehearse(const Tensors& inputs, const Work& work) {
  constexpr int kMostFailures = 3;  // Timing the engines spoils the first, and state that starts late another.
  rehearsed_ = nullptr;
  const Tensors on_device = moved_to(device_, inputs);
  const Recording recording(device_);
  Tensors results = work(on_device);
  const std::string obstacle = recording.obstacle(results);
  failed_rehearsals_ = obstacle.empty() ? 0 : failed_rehearsals_ + 1;
  if (obstacle.empty()) rehearsed_ = std::make_unique<Demands>(recording.demands());
  if (failed_rehearsals_ == kMostFailures) forbid(obstacle);
  return results;
}

void Replay::capture(const Tensors& inputs, const Work& work) {
  const std::unique_ptr<Demands> demands = std::move(rehearsed_);
  try {
    captured_ = std::make_unique<CapturedWork>(device_, *demands, inputs, work);
  } catch (const OutOfMemory&) {
    forbid("the graph's memory does not fit under the limit");
  } catch (const CaptureFailed& failure) {
    forbid(failure.what());
  } catch (const Error& error) {
    forbid(fmt::format("its capture failed ({})", error.what()));
  }
  if (!on_all_ranks(captured_ != nullptr)) forbid("another rank cannot capture it");
}

// What happens in between may leave the next run more to do, such as rounding a weight. So that is no rehearsal.
void Replay::release() {
  captured_ = nullptr;
  rehearsed_ = nullptr;
  kind_.clear();
  failed_rehearsals_ = 0;
}

void Replay::forbid(const std::string& reason) {
  captured_ = nullptr;
  rehearsed_ = nullptr;
  if (backend(device_).options().path != GpuPath::Graphs) return;
  if (!std::exchange(forbidden_, true))
    log_info("{} runs without a CUDA graph, because {}. That costs only time.", subject_, reason);
}

bool Replay::on_all_ranks(bool condition) const {
  return scope_ == Scope::OfAllRanks ? !on_any_rank(!condition) : condition;
}

}  // namespace dyseg
