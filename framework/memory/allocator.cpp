#include <algorithm>

#include <dyseg/framework/error.h>
#include <dyseg/framework/memory/allocator.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kLargestSmallBlock = kMiB / 2;
constexpr size_t kSegmentUnit = 2 * kMiB;  // A huge page on the host, and a GPU's own granularity.
constexpr size_t kLeastLargeSegment = 16 * kMiB;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

CachingAllocator::CachingAllocator(std::string device_name, std::unique_ptr<RawMemory> raw)
    : device_name_(std::move(device_name)), raw_(std::move(raw)) {}

CachingAllocator::~CachingAllocator() {
  for (const auto& [segment, size] : segments_) raw_->release(segment, size);
}

void* CachingAllocator::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  const std::lock_guard lock(mutex_);
  if (bytes > SIZE_MAX / 4) fail(bytes);
  const size_t size = round_up(bytes, kAlignment);
  const bool small = size <= kLargestSmallBlock;
  FreeList& candidates = free_list(small);
  if (candidates.lower_bound({size, nullptr}) == candidates.end()) add_segment(size, small);

  char* address = candidates.extract(candidates.lower_bound({size, nullptr})).value().second;
  Block& block = blocks_.at(address);
  if (block.size > size) {
    blocks_.emplace(address + size, Block{block.size - size, block.segment, small, true});
    candidates.emplace(block.size - size, address + size);
    block.size = size;
  }
  block.free = false;
  stats_.allocated += size;
  stats_.peak_allocated = std::max(stats_.peak_allocated, stats_.allocated);
  raw_->set_accessible(address, bytes, true);
  return address;
}

void CachingAllocator::free(void* pointer) {
  if (pointer == nullptr) return;
  const std::lock_guard lock(mutex_);
  auto block = blocks_.find(static_cast<char*>(pointer));
  DYSEG_CHECK(block != blocks_.end() && !block->second.free, "{} freed memory that it had not handed out",
              device_name_);
  stats_.allocated -= block->second.size;
  raw_->set_accessible(pointer, block->second.size, false);
  block->second.free = true;

  FreeList& list = free_list(block->second.small);
  const auto take_if_mergeable = [&](auto neighbour) {
    return neighbour->second.segment == block->second.segment &&
           list.erase({neighbour->second.size, neighbour->first}) != 0;
  };
  if (const auto next = std::next(block); next != blocks_.end() && take_if_mergeable(next)) {
    block->second.size += next->second.size;
    blocks_.erase(next);
  }
  if (block != blocks_.begin() && take_if_mergeable(std::prev(block))) {
    std::prev(block)->second.size += block->second.size;
    block = std::prev(blocks_.erase(block));
  }
  list.emplace(block->second.size, block->first);
}

void CachingAllocator::add_segment(size_t bytes, bool small) {
  const size_t generous = small ? kSegmentUnit : std::max(round_up(bytes, kSegmentUnit), kLeastLargeSegment);
  // Without a ceiling, inputs of growing sizes would leave a trail of segments that nothing fits in.
  const size_t demand = std::max(stats_.peak_allocated, stats_.allocated + bytes);
  const size_t ceiling =
      std::min(demand + (raw_->page_bytes() == 0 ? demand / 2 : demand / 12 + kLeastLargeSegment), usable_limit());
  if (!small || stats_.reserved + generous > usable_limit()) shrink_to(ceiling - std::min(ceiling, generous));
  if (try_add_segment(generous, small)) return;
  shrink_to(0);
  if (!try_add_segment(generous, small) && !try_add_segment(bytes, small)) fail(bytes);
}

bool CachingAllocator::try_add_segment(size_t bytes, bool small) {
  if (stats_.reserved + bytes > usable_limit()) return false;
  auto* segment = static_cast<char*>(raw_->acquire(bytes));
  if (segment == nullptr) return false;
  raw_->set_accessible(segment, bytes, false);
  segments_.emplace(segment, bytes);
  blocks_.emplace(segment, Block{bytes, segment, small, true});
  free_list(small).emplace(bytes, segment);
  stats_.reserved += bytes;
  stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
  ++stats_.raw_allocations;
  return true;
}

void CachingAllocator::shrink_to(size_t reserved) {
  std::erase_if(segments_, [&](const auto& entry) {
    const auto [segment, size] = entry;
    if (stats_.reserved <= reserved || free_list(blocks_.at(segment).small).erase({size, segment}) == 0) return false;
    blocks_.erase(segment);
    raw_->release(segment, size);
    stats_.reserved -= size;
    return true;
  });
  // Small gaps go first: they are the least likely to serve a later request.
  while (stats_.reserved > reserved && raw_->page_bytes() != 0) {
    const auto gap = large_free_.lower_bound({4 * raw_->page_bytes(), nullptr});
    if (gap == large_free_.end()) return;
    release_pages(gap->second);
  }
}

// What lies before the pages and what lies after them become segments of their own.
void CachingAllocator::release_pages(char* free_block) {
  const Block block = blocks_.extract(free_block).mapped();
  large_free_.erase({block.size, free_block});
  char* const segment_end = block.segment + segments_.extract(block.segment).mapped();
  const auto start = reinterpret_cast<uintptr_t>(free_block);
  char* const block_end = free_block + block.size;
  char* const first = free_block + (round_up(start, raw_->page_bytes()) - start);
  char* const end = block_end == segment_end ? block_end : block_end - (start + block.size) % raw_->page_bytes();
  raw_->release(first, end - first);
  stats_.reserved -= end - first;

  for (const auto& [from, to] : {std::pair(free_block, first), std::pair(end, block_end)}) {
    if (from == to) continue;
    blocks_.emplace(from, Block{static_cast<size_t>(to - from), block.segment, false, true});
    large_free_.emplace(to - from, from);
  }
  if (first != block.segment) segments_.emplace(block.segment, first - block.segment);
  if (end != segment_end) segments_.emplace(end, segment_end - end);
  for (auto later = blocks_.lower_bound(end); later != blocks_.end() && later->first < segment_end; ++later) {
    later->second.segment = end;
  }
}

void CachingAllocator::fail(size_t bytes) const {
  const std::string where = Context::current().describe();
  throw OutOfMemory(
      "{} is out of memory{}: {} requested; tensors hold {} and the cache {} (largest block {}){}{}. "
      "Try a smaller batch or crop, or another --memory_limit.",
      device_name_, where.empty() ? "" : " in " + where, format_bytes(bytes), format_bytes(stats_.allocated),
      format_bytes(stats_.reserved - stats_.allocated),
      format_bytes(large_free_.empty() ? 0 : large_free_.rbegin()->first),
      stats_.limit == SIZE_MAX ? "" : ", under a limit of " + format_bytes(usable_limit()),
      raw_->describe_other_users());
}

void CachingAllocator::release_cache() {
  const std::lock_guard lock(mutex_);
  shrink_to(0);
}

void CachingAllocator::set_limit(size_t bytes) {
  const std::lock_guard lock(mutex_);
  stats_.limit = bytes;
  shrink_to(usable_limit());
}

void CachingAllocator::set_aside(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes <= usable_limit()) shrink_to(usable_limit() - bytes);
  if (stats_.reserved + bytes > usable_limit()) fail(bytes);
  stats_.set_aside += bytes;
}

void CachingAllocator::give_back(size_t bytes) {
  const std::lock_guard lock(mutex_);
  stats_.set_aside -= bytes;
}

size_t CachingAllocator::room_for(size_t bytes) const {
  return bytes + (raw_->page_bytes() == 0 ? bytes / 4 + 2 * kLeastLargeSegment : bytes / 32 + kLeastLargeSegment / 2);
}

MemoryStats CachingAllocator::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void CachingAllocator::reset_peaks() {
  const std::lock_guard lock(mutex_);
  stats_.peak_allocated = stats_.allocated;
  stats_.peak_reserved = stats_.reserved;
}

}  // namespace dyseg
