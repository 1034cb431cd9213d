#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dyseg {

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
