// The pool holds, in this order: what the host sends (inputs and live values), the landing place for that, the inputs
// that are on the device already, and the work's own tensors.
#include <algorithm>

#include <dyseg/framework/replay/captured_work.h>

namespace dyseg {

CapturedWork::CapturedWork(Device device, const Demands& rehearsed, const Replay::Tensors& inputs,
                           const Replay::Work& work)
    : device_(device), input_offsets_(inputs.size()) {
  size_t end = 0;
  const auto reserve = [&](size_t bytes) { return std::exchange(end, end + aligned_size(bytes)); };
  const auto reserve_inputs_from = [&](Device source) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined() && inputs[i].device() == source) input_offsets_[i] = reserve(inputs[i].bytes());
    }
  };
  Recording::Places places{rehearsed, nullptr, {}, {}};
  reserve_inputs_from(Device::cpu());
  for (const size_t bytes : rehearsed.live_bytes)
    live_values_.push_back({places.live_values.emplace_back(reserve(bytes)), std::vector<std::byte>(bytes)});
  const size_t sent_bytes = end;
  const size_t landing = reserve(sent_bytes);
  reserve_inputs_from(device);
  const PoolLayout layout(rehearsed.allocations);
  const size_t first_tensor = reserve(layout.bytes);
  for (const size_t offset : layout.offsets) places.allocations.push_back(first_tensor + offset);

  backend(device).allocator().release_cache();  // Or the rehearsal's memory would lie idle beside the pool.
  places.pool = pool_ = std::make_shared<Storage>(device, end);
  Replay::Tensors in_pool(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) in_pool[i] = part_of(pool_, input_offsets_[i], inputs[i].shape(), inputs[i].dtype());
  }

  const Recording recording(device, &places);
  try {
    graph_ = backend(device).capture([&] { results_ = work(in_pool); },
                                     {static_cast<char*>(pool_->address) + landing, pool_->address, sent_bytes});
    if (const std::string obstacle = recording.obstacle(results_); !obstacle.empty()) throw CaptureFailed(obstacle);
    outer_tensors_ = recording.outer_tensors();
    if (!is_current()) throw CaptureFailed("it replaces a tensor each time");
  } catch (...) {
    // Nothing has run, so a weight's copy may have been taken for current without being written.
    for (const OuterTensor& tensor : recording.outer_tensors()) {
      if (const auto storage = tensor.storage.lock()) storage->rounded_is_current = false;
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

Replay::Tensors CapturedWork::run(const Replay::Tensors& inputs) {
  Backend& device = backend(device_);
  Replay::Tensors results;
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

}  // namespace dyseg
