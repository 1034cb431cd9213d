// Policy: memory is taken from the system in segments and handed out in blocks. A request takes the smallest free block
// that fits and splits off the rest; a freed block merges with its free neighbours. Small and large requests have
// separate segments, so that a long-lived bias cannot pin an activation's segment. Idle segments go back to the system
// when the cache outgrows the peak demand, and before a request is allowed to fail. On the host so do the free parts of
// busy segments, so that gaps cannot use up the limit.
//
// A freed block is reused at once. That is safe on a GPU because each device runs all its kernels on one stream. A
// graph's uploads have another, which events keep within the life of the graph's block.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <dyseg/framework/device.h>

namespace dyseg {

/// Where segments come from.
class RawMemory {
 public:
  virtual ~RawMemory() = default;
  /// Memory aligned to CachingAllocator::kAlignment, or null if there is none.
  virtual void* acquire(size_t bytes) = 0;
  virtual void release(void* segment, size_t bytes) = 0;
  /// Not zero if release() takes any whole pages of a segment.
  virtual size_t page_bytes() const { return 0; }
  /// For an out-of-memory message: who else holds this memory.
  virtual std::string describe_other_users() const { return ""; }
  /// Tells a memory checker which parts of a segment belong to a tensor.
  virtual void set_accessible(void* /*address*/, size_t /*bytes*/, bool /*accessible*/) {}
};

/// Safe to call from several threads.
class CachingAllocator {
 public:
  static constexpr size_t kAlignment = 256;

  CachingAllocator(std::string device_name, std::unique_ptr<RawMemory> raw);
  ~CachingAllocator();
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;

  void* allocate(size_t bytes);
  void free(void* pointer);

  void release_cache();
  void set_limit(size_t bytes);
  /// Counts `bytes` against the limit until they are given back. Throws OutOfMemory.
  void set_aside(size_t bytes);
  void give_back(size_t bytes);
  /// The room under the limit that tensors of `bytes` need, with the gaps between them.
  size_t room_for(size_t bytes) const;
  MemoryStats stats() const;
  void reset_peaks();

 private:
  struct Block {
    size_t size;
    char* segment;
    bool small;
    bool free;
  };
  using FreeList = std::set<std::pair<size_t, char*>>;

  FreeList& free_list(bool small) { return small ? small_free_ : large_free_; }
  void add_segment(size_t bytes, bool small);
  bool try_add_segment(size_t bytes, bool small);
  size_t usable_limit() const { return stats_.limit - std::min(stats_.limit, stats_.set_aside); }
  void shrink_to(size_t reserved);
  void release_pages(char* free_block);
  [[noreturn]] void fail(size_t bytes) const;

  std::string device_name_;
  std::unique_ptr<RawMemory> raw_;
  mutable std::mutex mutex_;
  std::map<char*, Block> blocks_;  // By address, so neighbours are adjacent.
  std::map<char*, size_t> segments_;
  FreeList small_free_, large_free_;
  MemoryStats stats_;
};

/// An allocation that lives from `born` until just before `died`.
struct Lifetime {
  static constexpr int64_t kForever = INT64_MAX;

  size_t bytes;
  int64_t born, died = kForever;

  bool operator==(const Lifetime&) const = default;
};

/// Places in one piece of memory for allocations that are all known ahead.
struct PoolLayout {
  explicit PoolLayout(const std::vector<Lifetime>& allocations);

  std::vector<size_t> offsets;  ///< Aligned as the allocator's blocks are.
  size_t bytes = 0;
};

/// Rounded up to that alignment.
size_t aligned_size(size_t bytes);

}  // namespace dyseg
