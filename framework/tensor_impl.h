// What a Tensor handle points to. Only the framework includes this.
#pragma once

#include <atomic>
#include <memory>

#include <dyseg/framework/allocator.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

struct Node;
struct Recipe;

struct Storage {
  Storage(Device where, size_t bytes);
  ~Storage();  // NOLINT(bugprone-exception-escape): free() throws only for memory that the allocator does not own.
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  Device device;
  CachingAllocator& allocator;
  void* address;
  std::atomic<uint64_t> version = 0;  ///< Counts writes.
};

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  Shape shape;
  DType dtype = DType::Float32;

  std::shared_ptr<Node> producer = nullptr;  ///< Null for a leaf.
  bool trainable = false;                    ///< Of a leaf.
  Tensor grad = {};                          ///< Of a leaf.
  std::weak_ptr<void> in_graph = {};         ///< Of a leaf: lives while an op that uses it waits for backward.
  std::shared_ptr<Recipe> recipe = nullptr;
};

}  // namespace dyseg
