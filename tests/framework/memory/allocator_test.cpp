#include <cstring>
#include <map>

#include <dyseg/framework/cpu/backend.h>
#include <dyseg/framework/memory/allocator.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/support/lru_cache.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

constexpr size_t kMiB = 1 << 20;

/// Hands out adjacent addresses, so that a merge across segments would show.
class FakeMemory : public RawMemory {
 public:
  explicit FakeMemory(size_t capacity) : free_(capacity) {}
  void* acquire(size_t bytes) override {
    if (bytes > free_) return nullptr;
    free_ -= bytes;
    void* segment = reinterpret_cast<void*>(std::exchange(next_, next_ + bytes));  // NOLINT(performance-no-int-to-ptr)
    sizes_[segment] = bytes;
    return segment;
  }
  void release(void* segment, size_t bytes) override {
    EXPECT_EQ(std::exchange(sizes_[segment], 0), bytes);
    free_ += bytes;
  }

 private:
  size_t free_;
  uintptr_t next_ = kMiB;
  std::map<void*, size_t> sizes_;
};

CachingAllocator allocator_over(size_t capacity = SIZE_MAX) { return {"fake", std::make_unique<FakeMemory>(capacity)}; }

TEST(Allocator, SplitsAndMergesWithinASegment) {
  CachingAllocator allocator = allocator_over();
  void* whole = allocator.allocate(30 * kMiB);
  allocator.free(whole);
  const std::vector parts{allocator.allocate(10 * kMiB), allocator.allocate(10 * kMiB), allocator.allocate(10 * kMiB)};
  for (const int i : {0, 2, 1}) allocator.free(parts[i]);
  EXPECT_EQ(allocator.allocate(30 * kMiB), whole);
  EXPECT_EQ(allocator.stats().raw_allocations, 1);
}

TEST(Allocator, TakesTheBestFit) {
  CachingAllocator allocator = allocator_over();
  void* large = allocator.allocate(64 * kMiB);
  void* snug = allocator.allocate(20 * kMiB);
  allocator.free(snug);
  allocator.free(large);
  EXPECT_EQ(allocator.allocate(19 * kMiB), snug);
}

TEST(Allocator, ReleasesItsCacheBeforeFailing) {
  CachingAllocator allocator = allocator_over(100 * kMiB);
  allocator.free(allocator.allocate(30 * kMiB));
  EXPECT_NE(allocator.allocate(90 * kMiB), nullptr);
  EXPECT_EQ(allocator.stats().reserved, 90 * kMiB);
}

TEST(Allocator, TheLimitHoldsAndTheErrorSaysWhy) {
  CachingAllocator allocator = allocator_over();
  allocator.set_limit(41 * kMiB);
  allocator.allocate(40 * kMiB);
  const ContextScope scope({"conv2d", "head.conv"});
  EXPECT_THAT(
      message_of<OutOfMemory>([&] { allocator.allocate(20 * kMiB); }),
      AllOf(HasSubstr("in conv2d (head.conv): 20 MiB requested; tensors hold 40 MiB"), HasSubstr("limit of 41 MiB")));
  EXPECT_NE(allocator.allocate(kMiB), nullptr) << "what is left below the limit can still be used";
}

TEST(Allocator, EverLargerRequestsLeaveNoTrail) {
  CachingAllocator allocator = allocator_over();
  for (size_t size = 20; size <= 200; size += 2) allocator.free(allocator.allocate(size * kMiB));
  EXPECT_LE(allocator.stats().peak_reserved, 300 * kMiB);
}

TEST(Allocator, RandomUseNeverOverlapsAndGivesEverythingBack) {
  CachingAllocator allocator = allocator_over();
  RandomStream random(RandomKey(7));
  std::map<char*, size_t> live;
  for (int step = 0; step < 5000; ++step) {
    if (!live.empty() && random.chance(0.48)) {
      allocator.free(live.extract(std::next(live.begin(), random.integer(0, std::ssize(live) - 1))).key());
      continue;
    }
    const auto bytes = static_cast<size_t>(random.integer(1, int64_t{1} << random.integer(1, 25)));
    auto* address = static_cast<char*>(allocator.allocate(bytes));
    ASSERT_EQ(reinterpret_cast<uintptr_t>(address) % CachingAllocator::kAlignment, 0);
    const auto next = live.lower_bound(address);
    ASSERT_TRUE(next == live.end() || address + bytes <= next->first);
    ASSERT_TRUE(next == live.begin() || std::prev(next)->first + std::prev(next)->second <= address);
    live.emplace(address, bytes);
  }
  for (const auto& [address, bytes] : live) allocator.free(address);
  allocator.release_cache();
  EXPECT_EQ(allocator.stats().allocated, 0);
  EXPECT_EQ(allocator.stats().reserved, 0);
}

TEST(Allocator, OnTheHostGapsNeverUseUpTheLimit) {
  constexpr size_t kLimit = 96 * kMiB;
  CachingAllocator allocator("host", std::make_unique<cpu::HostMemory>());
  allocator.set_limit(kLimit);
  RandomStream random(RandomKey(8));
  std::map<char*, size_t> live;
  for (int step = 0; step < 3000; ++step) {
    const auto bytes = static_cast<size_t>(random.integer(kMiB, 30 * kMiB));
    while (allocator.room_for(allocator.stats().allocated + bytes) > kLimit) {
      const auto entry = live.extract(std::next(live.begin(), random.integer(0, std::ssize(live) - 1)));
      ASSERT_EQ(entry.key()[0], static_cast<char>(entry.mapped()));
      ASSERT_EQ(entry.key()[entry.mapped() - 1], static_cast<char>(entry.mapped()));
      allocator.free(entry.key());
    }
    auto* address = static_cast<char*>(allocator.allocate(bytes));
    address[0] = address[bytes - 1] = static_cast<char>(bytes);
    live.emplace(address, bytes);
  }
  EXPECT_LE(allocator.stats().peak_reserved, kLimit);
  for (const auto& [address, bytes] : live) allocator.free(address);
  allocator.set_aside(kLimit);
  EXPECT_EQ(allocator.stats().reserved, 0);
  EXPECT_THROW(allocator.allocate(1), OutOfMemory);
}

TEST(LruCache, EvictsTheLeastRecentlyUsed) {
  LruCache<int, int> cache(2);
  std::vector<int> made;
  for (const int key : {1, 2, 1, 3, 1, 2}) {
    EXPECT_EQ(*cache.get(key, [&] { return made.emplace_back(key); }), key);
  }
  EXPECT_THAT(made, ElementsAre(1, 2, 3, 2));
}

}  // namespace
}  // namespace dyseg::test
