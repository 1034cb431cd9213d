// Watches one run of a Replay's work. Only the framework includes this.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <dyseg/framework/memory/allocator.h>
#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/replay/live_values.h>

namespace dyseg {

/// Not an Error, so that nothing within the work takes it for a failure of its own.
class CaptureFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What a run asks for, in order. Work can be captured if it asks for the same each time.
struct AllocationPlan {
  std::vector<Lifetime> allocations;
  std::vector<size_t> live_bytes;

  bool operator==(const AllocationPlan&) const = default;
};

/// A tensor that captured work uses and that lies outside its pool: a weight, for one.
struct OuterTensor {
  std::weak_ptr<Storage> storage;
  bool written = false;
  uint64_t version = 0;
};

/// Within its scope, sees this thread's use of one device. In a warm-up the work runs as ever. In a capture it gets
/// the warm-up's allocations from a pool, and leaves its live values to be filled later.
class Recording : public Observer {
 public:
  struct Places {
    const AllocationPlan& planned;
    std::shared_ptr<Storage> pool;
    std::vector<size_t> allocations, live_values;  ///< Offsets in the pool.
  };

  /// Without `places`, it is a warm-up.
  explicit Recording(Device device, const Places* places = nullptr) : device_(device), places_(places) {}

  const AllocationPlan& plan() const { return plan_; }
  /// The first reason why the work cannot be captured, or "". Of what it allocated, only `results` may live on.
  std::string obstacle(const std::vector<Tensor>& results) const;
  std::vector<FillValues> fills() const { return fills_; }
  std::vector<OuterTensor> outer_tensors() const;

  static bool warming_up();
  static bool capturing();

 private:
  friend Tensor live_tensor(const Shape& shape, Device device, DType dtype, FillValues fill);

  void on_allocating(Device device, size_t bytes, std::shared_ptr<Storage>& supplied) override;
  void on_freed(const Storage& storage) override;
  void on_address_taken(const Tensor& tensor, bool for_writing) override;
  /// In a capture it throws CaptureFailed.
  void on_host_work(const char* deed) override;

  Device device_;
  const Places* places_;

  AllocationPlan plan_;
  int64_t clock_ = 0;
  std::map<const Storage*, size_t> alive_;  // Indices of allocations.
  std::map<const Storage*, OuterTensor> outer_tensors_;
  std::vector<FillValues> fills_;
  std::string obstacle_;
};

/// A tensor on the part of `pool` from `offset` on.
Tensor part_of(const std::shared_ptr<Storage>& pool, size_t offset, const Shape& shape, DType dtype);

}  // namespace dyseg
