// What a Tensor handle points to. Only the framework includes this.
#pragma once

#include <atomic>
#include <memory>

#include <dyseg/framework/memory/allocator.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

struct Node;
struct Recipe;

struct Storage {
  Storage(Device where, size_t bytes);
  /// A part of `outer`, which it keeps alive.
  Storage(std::shared_ptr<Storage> outer, size_t offset);
  ~Storage();  // NOLINT(bugprone-exception-escape): free() throws only for memory that the allocator does not own.
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device;
  CachingAllocator& allocator;
  void* address;
  std::atomic<uint64_t> version = 0;         ///< Counts writes.
  std::shared_ptr<Storage> whole = nullptr;  ///< Null unless this is a part.
  Tensor rounded = {};                       ///< Of a weight: its bfloat16 copy. See rounded_weights.h.
  bool rounded_is_current = false;           ///< Any write clears it.
};

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  Shape shape;
  DType dtype = DType::Float32;

  std::shared_ptr<Node> producer = nullptr;  ///< Null for a leaf.
  bool trainable = false;                    ///< Of a leaf.
  Tensor grad = {};                          ///< Of a leaf. It may be bfloat16 until Tensor::grad() is called.
  std::weak_ptr<void> in_graph = {};         ///< Of a leaf: lives while an op that uses it waits for backward.
  std::shared_ptr<Recipe> recipe = nullptr;
  bool has_left_graph = false;  ///< It is a copy of an op's result, made without the gradient.
};

/// cast(), outside the graph, to another type.
Tensor converted_values(const Tensor& x, DType dtype);

}  // namespace dyseg
