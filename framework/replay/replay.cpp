// How work becomes a CUDA graph, whose addresses and arguments are frozen:
//
// 1. The first run of a kind is ordinary, since work that never repeats should cost nothing more.
// 2. The next is a warm-up. A Recording notes when each tensor is born and dies, and any wait for the host.
// 3. If there was no such obstacle, PoolLayout gives each tensor an offset in one block. Those that never live at the
// same
//    time overlap.
// 4. The work runs once more under capture. It must ask for the same memory in the same order, and gets those offsets.
// 5. Each later run uploads its inputs and live values into the block, and launches the graph. Tensors outside the
// block,
//    such as weights, are known by their versions: if other work has written one, all starts again.
#include <algorithm>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/replay/recording.h>
#include <dyseg/framework/replay/replay.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {

// The pool holds, in this order: what the host sends (inputs and live values), the landing place for that, the inputs
// that are on the device already, and the work's own tensors.

/// A graph with its pool, which is one block of the device's allocator and so counts under the limit.
class CapturedWork {
 public:
  /// Captures `work` on tensors like `inputs`, and runs nothing. Throws CaptureFailed or Error.
  CapturedWork(Device device, const AllocationPlan& planned, const Tensors& inputs, const Replay::Work& work);

  /// False once a tensor that the work uses has been replaced, or written by other work.
  bool is_current() const;
  /// The results are the caller's own.
  Tensors run(const Tensors& inputs);

 private:
  struct LiveValues {
    size_t offset;
    std::vector<std::byte> on_host;
    FillValues fill = nullptr;
  };

  Device device_;
  std::shared_ptr<Storage> pool_;
  std::vector<size_t> input_offsets_;
  std::vector<LiveValues> live_values_;
  std::vector<OuterTensor> outer_tensors_;
  Tensors results_;
  std::unique_ptr<DeviceGraph> graph_;
};

CapturedWork::CapturedWork(Device device, const AllocationPlan& planned, const Tensors& inputs,
                           const Replay::Work& work)
    : device_(device), input_offsets_(inputs.size()) {
  size_t end = 0;
  const auto reserve = [&](size_t bytes) { return std::exchange(end, end + aligned_size(bytes)); };
  const auto reserve_inputs_from = [&](Device source) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined() && inputs[i].device() == source) input_offsets_[i] = reserve(inputs[i].bytes());
    }
  };
  Recording::Places places{planned, nullptr, {}, {}};
  reserve_inputs_from(Device::cpu());
  for (const size_t bytes : planned.live_bytes)
    live_values_.push_back({places.live_values.emplace_back(reserve(bytes)), std::vector<std::byte>(bytes)});
  const size_t sent_bytes = end;
  const size_t landing = reserve(sent_bytes);
  reserve_inputs_from(device);
  const PoolLayout layout(planned.allocations);
  const size_t first_tensor = reserve(layout.bytes);
  for (const size_t offset : layout.offsets) places.allocations.push_back(first_tensor + offset);

  backend(device).allocator().release_cache();  // Or the warm-up's memory would lie idle beside the pool.
  places.pool = pool_ = std::make_shared<Storage>(device, end);
  Tensors in_pool(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) in_pool[i] = part_of(pool_, input_offsets_[i], inputs[i].shape(), inputs[i].dtype());
  }

  Recording recording(device, &places);
  try {
    graph_ = backend(device).capture([&] { results_ = work(in_pool); },
                                     {static_cast<char*>(pool_->address) + landing, pool_->address, sent_bytes});
    if (const std::string obstacle = recording.obstacle(results_); !obstacle.empty()) throw CaptureFailed(obstacle);
    outer_tensors_ = recording.outer_tensors();
    if (!is_current()) throw CaptureFailed("it replaces a tensor each time");
  } catch (...) {
    // Nothing has run, so a weight's copy may have been taken for current without being written.
    for (const OuterTensor& tensor : recording.outer_tensors()) {
      if (const auto storage = tensor.storage.lock()) storage->bf16_is_current = false;
    }
    throw;
  }
  const std::vector<FillValues> fills = recording.fills();
  for (size_t i = 0; i < fills.size(); ++i) live_values_[i].fill = fills[i];
}

bool CapturedWork::is_current() const {
  return std::ranges::all_of(outer_tensors_, [](const OuterTensor& tensor) {
    const auto storage = tensor.storage.lock();
    return storage && storage->version == tensor.version;
  });
}

Tensors CapturedWork::run(const Tensors& inputs) {
  Backend& device = backend(device_);
  Tensors results;
  // First, so that a step that runs out of memory has changed nothing.
  for (const Tensor& result : results_) results.push_back(empty_like(result));

  std::vector<DeviceGraph::Upload> uploads;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    if (inputs[i].device() == Device::cpu()) {
      uploads.push_back({input_offsets_[i], inputs[i].raw(), inputs[i].bytes()});
    } else {
      device.copy(static_cast<char*>(pool_->address) + input_offsets_[i], inputs[i].raw(), inputs[i].bytes(),
                  Transfer::WithinDevice);
    }
  }
  for (LiveValues& values : live_values_) {
    values.fill(values.on_host.data());
    uploads.push_back({values.offset, values.on_host.data(), values.on_host.size()});
  }
  graph_->launch(uploads);

  for (OuterTensor& tensor : outer_tensors_) {
    const auto storage = tensor.storage.lock();
    if (storage && tensor.written) tensor.version = ++storage->version;
  }
  for (size_t i = 0; i < results.size(); ++i)
    device.copy(results[i].mutable_raw(), results_[i].raw(), results[i].bytes(), Transfer::WithinDevice);
  return results;
}

namespace {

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
    if (on_all_ranks(planned_ && !forbidden_)) capture(inputs, work);
    if (captured_) return captured_->run(inputs);
  }
  return repeats ? warm_up(inputs, work) : work(moved_to(device_, inputs));
}

Tensors Replay::warm_up(const Tensors& inputs, const Work& work) {
  constexpr int kMostFailures = 3;  // Timing the engines spoils the first, and state that starts late another.
  planned_ = nullptr;
  const Tensors on_device = moved_to(device_, inputs);
  Recording recording(device_);
  Tensors results = work(on_device);
  const std::string obstacle = recording.obstacle(results);
  failed_warm_ups_ = obstacle.empty() ? 0 : failed_warm_ups_ + 1;
  if (obstacle.empty()) planned_ = std::make_unique<AllocationPlan>(recording.plan());
  if (failed_warm_ups_ == kMostFailures) forbid(obstacle);
  return results;
}

void Replay::capture(const Tensors& inputs, const Work& work) {
  const std::unique_ptr<AllocationPlan> plan = std::move(planned_);
  try {
    captured_ = std::make_unique<CapturedWork>(device_, *plan, inputs, work);
  } catch (const OutOfMemory&) {
    forbid("the graph's memory does not fit under the limit");
  } catch (const CaptureFailed& failure) {
    forbid(failure.what());
  } catch (const Error& error) {
    forbid(fmt::format("its capture failed ({})", error.what()));
  }
  if (!on_all_ranks(captured_ != nullptr)) forbid("another rank cannot capture it");
}

// What happens in between may leave the next run more to do, such as rounding a weight. So that is no warm-up.
void Replay::release() {
  captured_ = nullptr;
  planned_ = nullptr;
  kind_.clear();
  failed_warm_ups_ = 0;
}

void Replay::forbid(const std::string& reason) {
  captured_ = nullptr;
  planned_ = nullptr;
  if (backend(device_).options().path != GpuPath::Graphs) return;
  if (!std::exchange(forbidden_, true))
    log_info("{} runs without a CUDA graph, because {}. That costs only time.", subject_, reason);
}

bool Replay::on_all_ranks(bool condition) const {
  return scope_ == Scope::OfAllRanks ? !on_any_rank(!condition) : condition;
}

}  // namespace dyseg
