#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/rounded_weights.h>
#include <dyseg/framework/op.h>
#include <dyseg/framework/replay/recording.h>

namespace dyseg {

Tensor rounded_weight(const Tensor& weight) {
  Storage& storage = *weight.impl().storage;
  Recording::note_address(weight, false);  // A graph that reads the copy depends on the weight.
  if (storage.rounded_is_current) return storage.rounded.view(weight.shape());
  Tensor fresh = cast(weight.detach(), DType::BFloat16);
  if (!weight.requires_grad() || NoGrad::active()) return fresh;
  if (storage.rounded.defined()) {  // It stays where it is, for a graph's sake.
    backend(weight.device()).copy(storage.rounded.mutable_raw(), fresh.raw(), fresh.bytes(), Transfer::WithinDevice);
  } else {
    storage.rounded = fresh;
  }
  storage.rounded_is_current = true;
  return storage.rounded.view(weight.shape());
}

Tensor current_rounded_copy(const Tensor& weight) {
  const Storage& storage = *weight.impl().storage;
  return storage.rounded_is_current ? storage.rounded : Tensor();
}

void keep_rounded_copy_current(const Tensor& weight) { weight.impl().storage->rounded_is_current = true; }

size_t rounded_copy_bytes(const Tensor& weight) {
  const Tensor& copy = weight.impl().storage->rounded;
  return copy.defined() ? copy.bytes() : 0;
}

const Tensor& unconverted_gradient(const Tensor& leaf) { return leaf.impl().grad; }

bool is_leaf(const Tensor& tensor) { return tensor.impl().producer == nullptr; }

}  // namespace dyseg
