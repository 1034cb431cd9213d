// What a Tensor handle points to. Only the framework includes this.
#pragma once

#include <atomic>
#include <memory>

#include <dyseg/framework/memory/allocator.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

struct Node;
struct Recomputation;

struct Storage {
  Storage(Device where, size_t bytes);
  /// On memory that `keeper` keeps alive.
  Storage(Device where, void* memory, std::shared_ptr<void> keeper)
      : device(where), address(memory), owner(std::move(keeper)) {}
  ~Storage();  // NOLINT(bugprone-exception-escape): free() throws only for memory that the allocator does not own.
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device;
  CachingAllocator* allocator = nullptr;  ///< Null if the memory is the owner's.
  void* address;
  std::atomic<uint64_t> version = 0;  ///< Counts writes.
  std::shared_ptr<void> owner = nullptr;
  bool is_borrowed = false;      ///< From another library, which may read and write it unseen.
  Tensor bf16 = {};              ///< Of a weight: its bfloat16 copy. See bf16_weights.h.
  bool bf16_is_current = false;  ///< Any write clears it.
};

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  Shape shape;
  DType dtype = DType::Float32;

  std::shared_ptr<Node> producer = nullptr;  ///< Null for a leaf.
  bool trainable = false;                    ///< Of a leaf.
  Tensor grad = {};                          ///< Of a leaf. It may be bfloat16 until Tensor::grad() is called.
  std::weak_ptr<void> in_graph = {};         ///< Of a leaf: lives while an op that uses it waits for backward.
  std::shared_ptr<Recomputation> recomputation = nullptr;
};

inline Tensor tensor_on(std::shared_ptr<Storage> storage, const Shape& shape, DType dtype) {
  return Tensor(std::make_shared<TensorImpl>(TensorImpl{std::move(storage), shape, dtype}));
}

/// Whether anything besides this handle can see the memory, which then must not be reused for other values.
inline bool shares_memory(const Tensor& tensor) {
  return tensor.impl().storage.use_count() > 1 || tensor.impl().storage->is_borrowed;
}

// elements(), to() and cast(), outside the graph.
Tensor copied_elements(const Tensor& x, int64_t first, const Shape& shape);
Tensor moved_values(const Tensor& x, Device device);
Tensor converted_values(const Tensor& x, DType dtype);

}  // namespace dyseg
