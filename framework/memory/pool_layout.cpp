#include <algorithm>
#include <numeric>

#include <dyseg/framework/memory/allocator.h>

namespace dyseg {

size_t aligned_size(size_t bytes) {
  return (bytes + CachingAllocator::kAlignment - 1) / CachingAllocator::kAlignment * CachingAllocator::kAlignment;
}

// The largest go first, each to the lowest place that is free for its whole life. The small ones then fill the gaps.
PoolLayout::PoolLayout(const std::vector<Lifetime>& allocations) : offsets(allocations.size()) {
  std::vector<size_t> largest_first(allocations.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), [&](size_t i) { return allocations[i].bytes; });
  std::vector<size_t> by_offset;
  for (const size_t i : largest_first) {
    const Lifetime& own = allocations[i];
    size_t offset = 0;
    for (const size_t placed : by_offset) {
      const Lifetime& other = allocations[placed];
      if (other.died <= own.born || own.died <= other.born) continue;
      if (offset + own.bytes <= offsets[placed]) break;
      offset = std::max(offset, offsets[placed] + aligned_size(other.bytes));
    }
    offsets[i] = offset;
    by_offset.insert(std::ranges::upper_bound(by_offset, offset, {}, [&](size_t k) { return offsets[k]; }), i);
    bytes = std::max(bytes, offset + aligned_size(own.bytes));
  }
}

}  // namespace dyseg
