// Watches one run of a Replay's work. Only the framework includes this.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <dyseg/framework/memory/pool_layout.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/replay/live_values.h>

namespace dyseg {

/// Not an Error, so that nothing within the work takes it for a failure of its own.
class CaptureFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What a run asks for, in order. Work can be captured if it asks for the same each time.
struct Demands {
  std::vector<Lifetime> allocations;
  std::vector<size_t> live_bytes;

  bool operator==(const Demands&) const = default;
};

/// A tensor that captured work uses and that lies outside its pool: a weight, for one.
struct OuterTensor {
  std::weak_ptr<Storage> storage;
  bool written = false;
  uint64_t version = 0;
};

/// Within its scope, sees this thread's use of one device. In a rehearsal the work runs as ever. In a capture it gets
/// the rehearsal's allocations from a pool, and leaves its live values to be filled later.
class Recording {
 public:
  struct Places {
    const Demands& rehearsed;
    std::shared_ptr<Storage> pool;
    std::vector<size_t> allocations, live_values;  ///< Offsets in the pool.
  };

  /// Without `places`, it is a rehearsal.
  explicit Recording(Device device, const Places* places = nullptr);
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  const Demands& demands() const { return demands_; }
  /// The first reason why the work cannot be captured, or "". Of what it allocated, only `results` may live on.
  std::string obstacle(const std::vector<Tensor>& results) const;
  std::vector<FillValues> fills() const { return fills_; }
  std::vector<OuterTensor> outer_tensors() const;

  static bool rehearsing();
  static bool capturing();

  // The framework reports here, with or without a recording.
  static std::shared_ptr<Storage> allocate(Device device, size_t bytes);
  static void note_freed(const Storage& storage);
  static void note_address(const Tensor& tensor, bool for_writing);
  /// `deed` follows the name of the op: "waits for the GPU". In a capture it throws CaptureFailed.
  static void note_obstacle(const char* deed);

 private:
  friend Tensor live_tensor(const Shape& shape, Device device, DType dtype, FillValues fill);

  Device device_;
  const Places* places_;
  Recording* outer_;
  Demands demands_;
  int64_t clock_ = 0;
  std::map<const Storage*, size_t> alive_;  // Indices of allocations.
  std::map<const Storage*, OuterTensor> outer_tensors_;
  std::vector<FillValues> fills_;
  std::string obstacle_;
};

/// A tensor on the part of `pool` from `offset` on.
Tensor part_of(const std::shared_ptr<Storage>& pool, size_t offset, const Shape& shape, DType dtype);

}  // namespace dyseg
