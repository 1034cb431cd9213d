#include <dyseg/framework/memory/allocator.h>
#include <dyseg/framework/random.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

TEST(PoolLayout, NoTwoLivingAllocationsShareAByte) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    RandomStream random{RandomKey(seed)};
    std::vector<Lifetime> all;
    for (int64_t born = 0; born < 60; ++born) {
      const auto bytes = static_cast<size_t>(random.integer(0, random.chance(0.5) ? 300 : 100'000));
      all.push_back({bytes, born, random.chance(0.1) ? Lifetime::kForever : born + random.integer(1, 20)});
    }
    const PoolLayout layout(all);
    for (size_t i = 0; i < all.size(); ++i) {
      const size_t end = layout.offsets[i] + all[i].bytes;
      ASSERT_EQ(layout.offsets[i] % CachingAllocator::kAlignment, 0);
      ASSERT_LE(end, layout.bytes);
      for (size_t later = i + 1; later < all.size() && all[later].born < all[i].died; ++later) {
        ASSERT_LE(std::min(end, layout.offsets[later] + all[later].bytes),
                  std::max(layout.offsets[i], layout.offsets[later]))
            << "seed " << seed;
      }
    }
  }
}

TEST(PoolLayout, MemoryIsUsedAgain) {
  EXPECT_EQ(PoolLayout({{1024, 0, 2}, {512, 1, 5}, {512, 3, 6}, {512, 4, 7}}).bytes, 1536);
}

}  // namespace
}  // namespace dyseg::test
