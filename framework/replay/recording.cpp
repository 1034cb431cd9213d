#include <algorithm>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/tally.h>
#include <dyseg/framework/replay/recording.h>
#include <dyseg/framework/support/thread_modes.h>

namespace dyseg {
namespace {

constexpr const char* kVaries = "it does not use memory in the same way each time";

class Unwatched {
 public:
  Unwatched() : recording_(std::exchange(modes().recording, nullptr)) {}
  ~Unwatched() { modes().recording = recording_; }
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;

 private:
  Recording* recording_;
};

}  // namespace

Recording::Recording(Device device, const Places* places)
    : device_(device), places_(places), outer_(std::exchange(modes().recording, this)) {}

Recording::~Recording() { modes().recording = outer_; }

bool Recording::rehearsing() { return modes().recording != nullptr && modes().recording->places_ == nullptr; }
bool Recording::capturing() { return modes().recording != nullptr && modes().recording->places_ != nullptr; }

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
  if (modes().recording == nullptr || device != modes().recording->device_)
    return std::make_shared<Storage>(device, bytes);
  std::vector<Lifetime>& allocations = modes().recording->demands_.allocations;
  const size_t index = allocations.size();
  const Places* places = modes().recording->places_;
  if (places != nullptr && (index == places->allocations.size() || bytes != places->rehearsed.allocations[index].bytes))
    throw CaptureFailed(kVaries);
  auto storage = places == nullptr ? std::make_shared<Storage>(device, bytes)
                                   : std::make_shared<Storage>(places->pool, places->allocations[index]);
  allocations.push_back({bytes, modes().recording->clock_++});
  modes().recording->alive_.emplace(storage.get(), index);
  return storage;
}

void Recording::note_freed(const Storage& storage) {
  if (modes().recording == nullptr) return;
  if (const auto entry = modes().recording->alive_.extract(&storage))
    modes().recording->demands_.allocations[entry.mapped()].died = modes().recording->clock_++;
}

void Recording::note_address(const Tensor& tensor, bool for_writing) {
  if (!capturing()) return;
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  if (storage->device != modes().recording->device_ || storage->whole == modes().recording->places_->pool) return;
  modes().recording->outer_tensors_.try_emplace(storage.get(), OuterTensor{storage}).first->second.written |=
      for_writing;
}

void Recording::note_obstacle(const char* deed) {
  if (modes().recording == nullptr || !modes().recording->obstacle_.empty()) return;
  const std::string who = Context::current().describe();
  modes().recording->obstacle_ = fmt::format("{} {}", who.empty() ? "it" : who, deed);
  if (capturing()) throw CaptureFailed(modes().recording->obstacle_);
}

Tensor live_tensor(const Shape& shape, Device device, DType dtype, FillValues fill) {
  const size_t bytes = shape.count() * size_of(dtype);
  if (modes().recording != nullptr) modes().recording->demands_.live_bytes.push_back(bytes);
  if (Recording::capturing()) {
    const Recording::Places& places = *modes().recording->places_;
    const size_t index = modes().recording->fills_.size();
    if (index == places.live_values.size() || bytes != places.rehearsed.live_bytes[index]) throw CaptureFailed(kVaries);
    modes().recording->fills_.push_back(std::move(fill));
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
