// Counter-based randomness: every value is a function of a key and a position, so nothing depends on threads, on the
// order of calls elsewhere, or on whether a run was resumed.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include <dyseg/framework/portable.h>

namespace dyseg {

class RandomKey {
 public:
  constexpr explicit RandomKey(uint64_t seed) : state_(mix(seed)) {}

  /// An independent key for a numbered or named purpose.
  constexpr RandomKey derive(int64_t number) const { return RandomKey(~bits(number)); }
  RandomKey derive(std::string_view name) const;

  DYSEG_HD constexpr uint64_t bits(int64_t position) const {
    return mix(state_ + (static_cast<uint64_t>(position) + 1) * 0x9e3779b97f4a7c15ULL);
  }
  /// In [0, 1).
  DYSEG_HD float uniform(int64_t position) const {
    return static_cast<float>(static_cast<int32_t>(bits(position) >> 40)) * 0x1p-24F;
  }
  float normal(int64_t position) const;

 private:
  /// The finaliser of SplitMix64.
  DYSEG_HD static constexpr uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
    return z ^ (z >> 31);
  }

  uint64_t state_;
};

/// Successive values of one key. Unlike <random>'s distributions, they are the same with every standard library.
class RandomStream {
 public:
  explicit RandomStream(RandomKey key) : key_(key) {}

  double uniform(double low = 0, double high = 1);
  bool chance(double probability) { return uniform() < probability; }
  /// From low to high, both included.
  int64_t integer(int64_t low, int64_t high);

  template <class Items>
  void shuffle(Items& items) {
    for (auto i = static_cast<int64_t>(items.size()) - 1; i > 0; --i) std::swap(items[i], items[integer(0, i)]);
  }

 private:
  RandomKey key_;
  int64_t position_ = 0;
};

/// What a random layer draws from.
struct LayerRandomness {
  RandomKey key;
  int64_t first_sample = 0;  ///< The position of this process's first sample in the global batch.
};

/// Restarts this thread's random layers. The trainer calls it before each step, with a key made of seed and step.
void seed_layers(LayerRandomness randomness);
/// A new key at each call.
LayerRandomness next_layer_randomness();

}  // namespace dyseg
