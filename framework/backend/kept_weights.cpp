#include <dyseg/framework/backend/kept_weights.h>
#include <dyseg/framework/memory/tensor_impl.h>

namespace dyseg {
namespace {

thread_local KeptWeights* in_use = nullptr;

}  // namespace

ScopedValue<KeptWeights*> KeptWeights::use() { return {in_use, this}; }

Tensor KeptWeights::repacked(const Tensor& weight, const Tensor& scale, const std::vector<int64_t>& layout,
                             const std::function<Tensor()>& repack) {
  const std::shared_ptr<Storage>& storage = weight.impl().storage;
  if (in_use == nullptr || storage->is_borrowed) return repack();
  auto& entries = in_use->entries_;
  const std::vector<float> factors = scale.defined() ? scale.to_vector<float>() : std::vector<float>();
  if (const auto found = entries.find(storage.get()); found != entries.end()) {
    const Entry& entry = found->second;
    if (!entry.source.expired() && entry.version == storage->version && entry.scale == factors &&
        entry.layout == layout)
      return entry.packed;
    entries.erase(found);
  }
  std::erase_if(entries, [](const auto& each) { return each.second.source.expired(); });
  Tensor packed = repack();
  if (packed.bytes() <= weight.bytes())
    entries.emplace(storage.get(), Entry{storage, storage->version, factors, layout, packed});
  return packed;
}

}  // namespace dyseg
