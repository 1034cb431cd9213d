#include <algorithm>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/replay/recording.h>

namespace dyseg {
namespace {

constexpr const char* kVaries = "it does not use memory in the same way each time";

std::shared_ptr<Storage> storage_in(const std::shared_ptr<Storage>& pool, size_t offset) {
  return std::make_shared<Storage>(pool->device, static_cast<char*>(pool->address) + offset, pool);
}

}  // namespace

bool Recording::warming_up() { return find<Recording>() != nullptr && !capturing(); }
bool Recording::capturing() { return find<Recording>() != nullptr && find<Recording>()->places_ != nullptr; }

std::string Recording::obstacle(const std::vector<Tensor>& results) const {
  if (!obstacle_.empty()) return obstacle_;
  if (places_ != nullptr && plan_ != places_->planned) return kVaries;
  auto kept = alive_;
  for (const Tensor& result : results) kept.erase(result.impl().storage.get());
  return kept.empty() ? "" : "it keeps a new tensor each time";
}

std::vector<OuterTensor> Recording::outer_tensors() const {
  std::vector<OuterTensor> all;
  for (auto [address, tensor] : outer_tensors_) {
    if (const auto storage = tensor.storage.lock()) tensor.version = storage->version;
    all.push_back(tensor);
  }
  return all;
}

void Recording::on_allocating(Device device, size_t bytes, std::shared_ptr<Storage>& supplied) {
  if (device != device_) return;
  const size_t index = plan_.allocations.size();
  if (places_ != nullptr &&
      (index == places_->allocations.size() || bytes != places_->planned.allocations[index].bytes))
    throw CaptureFailed(kVaries);
  supplied = places_ == nullptr ? std::make_shared<Storage>(device, bytes)
                                : storage_in(places_->pool, places_->allocations[index]);
  plan_.allocations.push_back({bytes, clock_++});
  alive_.emplace(supplied.get(), index);
}

void Recording::on_freed(const Storage& storage) {
  if (const auto entry = alive_.extract(&storage)) plan_.allocations[entry.mapped()].died = clock_++;
}

void Recording::on_address_taken(const Tensor& tensor, bool for_writing) {
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  if (places_ == nullptr || storage->device != device_ || storage->owner == places_->pool) return;
  outer_tensors_.try_emplace(storage.get(), OuterTensor{storage}).first->second.written |= for_writing;
}

void Recording::on_host_work(const char* deed) {
  if (!obstacle_.empty()) return;
  const std::string who = Context::current().describe();
  obstacle_ = fmt::format("{} {}", who.empty() ? "it" : who, deed);
  if (places_ != nullptr) throw CaptureFailed(obstacle_);
}

Tensor live_tensor(const Shape& shape, Device device, DType dtype, FillValues fill) {
  const size_t bytes = shape.count() * size_of(dtype);
  auto* const recording = Observer::find<Recording>();
  if (recording != nullptr) recording->plan_.live_bytes.push_back(bytes);
  if (recording != nullptr && recording->places_ != nullptr) {
    const Recording::Places& places = *recording->places_;
    const size_t index = recording->fills_.size();
    if (index == places.live_values.size() || bytes != places.planned.live_bytes[index]) throw CaptureFailed(kVaries);
    recording->fills_.push_back(std::move(fill));
    return part_of(places.pool, places.live_values[index], shape, dtype);
  }
  const auto paused = Observer::pause();  // A graph has no such upload.
  Tensor values = empty(shape, device, dtype);
  std::vector<std::byte> on_host(bytes);
  fill(on_host.data());
  if (bytes > 0) backend(device).copy(values.mutable_raw(), on_host.data(), bytes, Transfer::FromHost);
  return values;
}

Tensor part_of(const std::shared_ptr<Storage>& pool, size_t offset, const Shape& shape, DType dtype) {
  return tensor_on(storage_in(pool, offset), shape, dtype);
}

}  // namespace dyseg
