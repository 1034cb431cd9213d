#pragma once

#include <array>
#include <vector>

#include <dyseg/framework/shape.h>

namespace dyseg::cpu::winograd {

/// Covers a batch of feature maps with tiles of 4 x 4 pixels. A convolution with dilation d is d * d interleaved plain
/// ones, so a tile's pixels lie d apart.
class Tiles {
 public:
  Tiles(const Shape& maps, Size2 dilation)
      : images_(maps[0]), rows_(maps[2], dilation.height), columns_(maps[3], dilation.width) {}

  int64_t size() const { return images_ * rows_.size() * columns_.size(); }

  /// The numbers of a tile's pixels in the batch, row by row. A `Side` of 6 adds the ring around it. Those
  /// outside the image are negative.
  template <int Side>
  std::array<int64_t, size_t{Side} * Side> pixels(int64_t tile) const {
    constexpr int kRing = (Side - 4) / 2;
    const int64_t image = tile / columns_.size() / rows_.size();
    const int64_t top = rows_.starts[tile / columns_.size() % rows_.size()];
    const int64_t left = columns_.starts[tile % columns_.size()];
    constexpr int64_t kOutside = INT64_MIN / 2;
    std::array<int64_t, Side> across{};
    for (int j = 0; j < Side; ++j) {
      const int64_t x = left + (j - kRing) * columns_.step;
      across[j] = columns_.holds(x) ? x : kOutside;
    }
    std::array<int64_t, size_t{Side} * Side> numbers{};
    for (int i = 0; i < Side; ++i) {
      const int64_t y = top + (i - kRing) * rows_.step;
      const int64_t first = rows_.holds(y) ? (image * rows_.extent + y) * columns_.extent : kOutside;
      for (int j = 0; j < Side; ++j) numbers[i * Side + j] = first + across[j];
    }
    return numbers;
  }

 private:
  struct Axis {
    Axis(int64_t length, int64_t dilation) : extent(length), step(dilation) {
      for (int64_t at = 0; at < extent; ++at) {
        if (at / step % 4 == 0) starts.push_back(at);
      }
    }
    int64_t size() const { return std::ssize(starts); }
    bool holds(int64_t at) const { return at >= 0 && at < extent; }

    int64_t extent, step;
    std::vector<int64_t> starts;
  };

  int64_t images_;
  Axis rows_, columns_;
};

}  // namespace dyseg::cpu::winograd
