#include <algorithm>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/tally.h>
#include <dyseg/framework/replay/recording.h>

namespace dyseg {
namespace {

thread_local Recording* active = nullptr;

constexpr const char* kVaries = "it does not use memory in the same way each time";

class Unwatched {
 public:
  Unwatched() : recording_(std::exchange(active, nullptr)) {}
  ~Unwatched() { active = recording_; }
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;

 private:
  Recording* recording_;
};

}  // namespace

Recording::Recording(Device device, const Places* places)
    : device_(device), places_(places), outer_(std::exchange(active, this)) {}

Recording::~Recording() { active = outer_; }

bool Recording::rehearsing() { return active != nullptr && active->places_ == nullptr; }
bool Recording::capturing() { return active != nullptr && active->places_ != nullptr; }

std::string Recording::obstacle(const std::vector<Tensor>& results) const {
  if (!obstacle_.empty()) return obstacle_;
  if (places_ != nullptr && demands_ != places_->rehearsed) return kVaries;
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

std::shared_ptr<Storage> Recording::allocate(Device device, size_t bytes) {
  if (active == nullptr || device != active->device_) return std::make_shared<Storage>(device, bytes);
  std::vector<Lifetime>& allocations = active->demands_.allocations;
  const size_t index = allocations.size();
  const Places* places = active->places_;
  if (places != nullptr && (index == places->allocations.size() || bytes != places->rehearsed.allocations[index].bytes))
    throw CaptureFailed(kVaries);
  auto storage = places == nullptr ? std::make_shared<Storage>(device, bytes)
                                   : std::make_shared<Storage>(places->pool, places->allocations[index]);
  allocations.push_back({bytes, active->clock_++});
  active->alive_.emplace(storage.get(), index);
  return storage;
}

void Recording::note_freed(const Storage& storage) {
  if (active == nullptr) return;
  if (const auto entry = active->alive_.extract(&storage))
    active->demands_.allocations[entry.mapped()].died = active->clock_++;
}

void Recording::note_address(const Tensor& tensor, bool for_writing) {
  if (!capturing()) return;
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  if (storage->device != active->device_ || storage->whole == active->places_->pool) return;
  active->outer_tensors_.try_emplace(storage.get(), OuterTensor{storage}).first->second.written |= for_writing;
}

void Recording::note_obstacle(const char* deed) {
  if (active == nullptr || !active->obstacle_.empty()) return;
  const std::string who = Context::current().describe();
  active->obstacle_ = fmt::format("{} {}", who.empty() ? "it" : who, deed);
  if (capturing()) throw CaptureFailed(active->obstacle_);
}

Tensor live_tensor(const Shape& shape, Device device, DType dtype, FillValues fill) {
  const size_t bytes = shape.count() * size_of(dtype);
  if (active != nullptr) active->demands_.live_bytes.push_back(bytes);
  if (Recording::capturing()) {
    const Recording::Places& places = *active->places_;
    const size_t index = active->fills_.size();
    if (index == places.live_values.size() || bytes != places.rehearsed.live_bytes[index]) throw CaptureFailed(kVaries);
    active->fills_.push_back(std::move(fill));
    return part_of(places.pool, places.live_values[index], shape, dtype);
  }
  const Unwatched unwatched;
  const Tally apart;  // Or the upload would make a tally forget the tensors of the launch that follows.
  Tensor values = empty(shape, device, dtype);
  std::vector<std::byte> on_host(bytes);
  fill(on_host.data());
  if (bytes > 0) backend(device).copy(values.mutable_raw(), on_host.data(), bytes, Transfer::FromHost);
  return values;
}

Tensor part_of(const std::shared_ptr<Storage>& pool, size_t offset, const Shape& shape, DType dtype) {
  return Tensor(std::make_shared<TensorImpl>(TensorImpl{std::make_shared<Storage>(pool, offset), shape, dtype}));
}

}  // namespace dyseg
