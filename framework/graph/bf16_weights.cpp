#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/bf16_weights.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/op.h>

namespace dyseg {

Tensor bf16_weight(const Tensor& weight) {
  Storage& storage = *weight.impl().storage;
  Observer::notify(&Observer::on_address_taken, weight, false);  // A graph that reads the copy depends on the weight.
  if (storage.bf16_is_current) return storage.bf16.view(weight.shape());
  Tensor fresh = cast(weight.detach(), DType::BFloat16);
  if (!weight.requires_grad() || NoGrad::active()) return fresh;
  if (storage.bf16.defined()) {  // It stays where it is, for a graph's sake.
    backend(weight.device()).copy(storage.bf16.mutable_raw(), fresh.raw(), fresh.bytes(), Transfer::WithinDevice);
  } else {
    storage.bf16 = fresh;
  }
  storage.bf16_is_current = true;
  return storage.bf16.view(weight.shape());
}

Tensor current_bf16_copy(const Tensor& weight) {
  const Storage& storage = *weight.impl().storage;
  return storage.bf16_is_current ? storage.bf16 : Tensor();
}

void keep_bf16_copy_current(const Tensor& weight) { weight.impl().storage->bf16_is_current = true; }

size_t bf16_copy_bytes(const Tensor& weight) {
  const Tensor& copy = weight.impl().storage->bf16;
  return copy.defined() ? copy.bytes() : 0;
}

const Tensor& unconverted_gradient(const Tensor& leaf) { return leaf.impl().grad; }

bool is_leaf(const Tensor& tensor) { return tensor.impl().producer == nullptr; }

}  // namespace dyseg
