// What one row of dy adds to a depthwise convolution's weight gradient, for any vector width. See vector_kernels.h.
#pragma once

#include <dyseg/framework/cpu/kernels/lanes.h>
#include <dyseg/framework/cpu/kernels/operands.h>

namespace dyseg::cpu::depthwise {
namespace {  // NOLINT(google-build-namespaces)

template <class Lanes, class T>
class Correlate {
 public:
  static void run(const Correlation& maps, const Row& row, const Line& line) {
    // Pixels that stay in the cache for all taps.
    const int64_t at_once = maps.channels > 256 ? 8 : 2048 / maps.channels;
    const T* const gradients = static_cast<const T*>(maps.dy) + row.pixel * maps.channels;
    for (int64_t first = 0; first < line.count; first += at_once) {
      for (int64_t r = 0; r < row.count; r += 3) {
        const auto add_rows = adder_for(row.count - r);
        for (int64_t k = 0; k < line.column_count; ++k) {
          const Column& column = line.columns[k];
          const int64_t begin = first > column.first ? first : column.first;
          const int64_t end = first + at_once < column.end ? first + at_once : column.end;
          if (begin < end) add_rows({maps, &row.links[r], column, gradients, begin, end});
        }
      }
    }
  }

 private:
  using Vector = typename Lanes::Vector;

  static auto adder_for(int64_t rows_left) {
    if (rows_left == 1) return add<1>;
    return rows_left == 2 ? add<2> : add<3>;
  }

  /// Some rows of taps in one column, and the pixels that they meet.
  struct Work {
    const Correlation& maps;
    const Link* rows;
    const Link& column;
    const T* gradients;
    int64_t begin, end;
  };

  template <int Rows>
  [[gnu::flatten]] static void add(const Work& work) {
    on_channels<Rows, 4>(work, 0);
  }

  template <int Rows, int Count>
  DYSEG_INLINE static void on_channels(const Work& work, int64_t c) {
    const int64_t channels = work.maps.channels;
    for (; c + Count * Lanes::kCount <= channels; c += Count * Lanes::kCount)
      apply<Rows, Count>(work, c, Whole<Lanes>());
    if constexpr (Count > 1) {
      on_channels<Rows, Count / 2>(work, c);
    } else if (c < channels) {
      apply<Rows, 1>(work, c, Lanes(channels - c));
    }
  }

  template <int Rows, int Count, class Used>
  DYSEG_INLINE static void apply(const Work& work, int64_t c, Used lanes) {
    const int64_t channels = work.maps.channels;
    const int64_t pitch = work.maps.stride * channels;
    Vector totals[Rows][Count];
    const T* values[Rows];
    float* sums[Rows];
    DYSEG_UNROLL
    for (int r = 0; r < Rows; ++r) {
      values[r] = static_cast<const T*>(work.maps.x) + (work.rows[r].position + work.column.position) * channels + c;
      sums[r] = work.maps.sums + (work.rows[r].tap + work.column.tap) * channels + c;
      DYSEG_UNROLL
      for (int v = 0; v < Count; ++v) totals[r][v] = lanes.load(sums[r] + v * Lanes::kCount);
    }
    for (int64_t i = work.begin; i < work.end; ++i) {
      DYSEG_UNROLL
      for (int v = 0; v < Count; ++v) {
        const Vector gradient = lanes.load(work.gradients + i * channels + c + v * Lanes::kCount);
        DYSEG_UNROLL
        for (int r = 0; r < Rows; ++r) totals[r][v] += lanes.load(values[r] + i * pitch + v * Lanes::kCount) * gradient;
      }
    }
    DYSEG_UNROLL
    for (int k = 0; k < Rows * Count; ++k)
      lanes.store(sums[k / Count] + k % Count * Lanes::kCount, totals[k / Count][k % Count]);
  }
};

}  // namespace
}  // namespace dyseg::cpu::depthwise
