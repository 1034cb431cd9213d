// One line of a depthwise convolution or of its data's gradient, for any vector width. See vector_kernels.h.
#pragma once

#include <dyseg/framework/cpu/kernels/finish_kernel.h>

namespace dyseg::cpu::depthwise {
namespace {  // NOLINT(google-build-namespaces)

template <class Lanes, class T, int Direction>
class Filter {
 public:
  static void run(const Maps& maps, const Row& row, const Line& line) {
    constexpr int kAtOnce = Lanes::kCount / 2;  // Their sums take half of the registers.
    const auto are_inner = [&](int64_t i, int count) { return i >= line.first_inner && i + count <= line.end_inner; };
    for (int64_t i = 0; i < line.count;) {
      if (are_inner(i, 4)) {
        const bool are_many = are_inner(i, kAtOnce);
        (are_many ? on_pixels<kAtOnce, 2> : on_pixels<4, 2>)({maps, row, line, line.columns, line.column_count, i});
        i += are_many ? kAtOnce : 4;
        continue;
      }
      const auto is_inside = [&](int64_t k) { return i >= line.columns[k].first && i < line.columns[k].end; };
      int64_t first = 0;
      while (first < line.column_count && !is_inside(first)) ++first;
      int64_t end = first;
      while (end < line.column_count && is_inside(end)) ++end;
      on_pixels<1, 8>({maps, row, line, line.columns + first, end - first, i++});
    }
  }

 private:
  using Vector = typename Lanes::Vector;

  /// The pixels of a line from its i-th on, and the columns of taps that they use.
  struct Work {
    const Maps& maps;
    const Row& row;
    const Line& line;
    const Column* columns;
    int64_t column_count, i;
  };

  template <int Pixels, int MostVectors>
  [[gnu::noinline, gnu::flatten]] static void on_pixels(const Work& given) {
    const Maps maps = given.maps;  // Private copies cannot alias the result.
    on_channels<Pixels, MostVectors>({maps, given.row, given.line, given.columns, given.column_count, given.i}, 0);
  }

  template <int Pixels, int Count>
  DYSEG_INLINE static void on_channels(const Work& work, int64_t c) {
    const int64_t channels = work.maps.finish.channels;
    for (; c + Count * Lanes::kCount <= channels; c += Count * Lanes::kCount)
      apply<Pixels, Count>(work, c, Whole<Lanes>());
    if constexpr (Count > 1) {
      on_channels<Pixels, Count / 2>(work, c);
    } else if (c < channels) {
      apply<Pixels, 1>(work, c, Lanes(channels - c));
    }
  }

  /// Each value is read once, for all the pixels that it reaches.
  template <int Taps, int Pixels, int Count, class Used>
  DYSEG_INLINE static void add_taps(Vector (&sums)[Pixels][Count], const Maps& maps, const T* values,
                                    const float* weights, Used lanes) {
    const int64_t pitch = maps.other_step * maps.finish.channels;
    DYSEG_UNROLL
    for (int k = 0; k < Pixels + Taps - 1; ++k) {
      const int place = Direction < 0 ? Pixels - 1 - k : k;
      DYSEG_UNROLL
      for (int v = 0; v < Count; ++v) {
        const Vector value = lanes.load(values + place * pitch + v * Lanes::kCount);
        DYSEG_UNROLL
        for (int t = 0; t < Taps; ++t) {
          const int p = place - Direction * t;
          if (p >= 0 && p < Pixels) sums[p][v] += value * lanes.load(weights + t * maps.tap_pitch + v * Lanes::kCount);
        }
      }
    }
  }

  /// `Count` vectors of each pixel, from channel c on.
  template <int Pixels, int Count, class Used>
  DYSEG_INLINE static void apply(const Work& work, int64_t c, Used lanes) {
    const Maps& maps = work.maps;
    const Row& row = work.row;
    const int64_t channels = maps.finish.channels;
    const auto pixel_of = [&](int p) { return row.pixel + work.line.start + (work.i + p) * maps.own_step; };
    const T* const in = static_cast<const T*>(maps.in);
    T* const out = static_cast<T*>(maps.out);
    Vector sums[Pixels][Count] = {};
    // Only the last row is new to the cache, and among many channels the processor does not see that it is a stream.
    for (int p = Pixels; p < 2 * Pixels && Pixels > 1 && channels >= 128 && row.count > 0; ++p) {
      const int64_t newest = row.links[Direction < 0 ? 0 : row.count - 1].position;
      for (int64_t line = c; line < c + Count * Lanes::kCount; line += 64 / sizeof(T)) {
        __builtin_prefetch(in + (newest + (work.i + p + 1) * maps.other_step) * channels + line);
        __builtin_prefetch(out + pixel_of(p) * channels + line, 1);
      }
    }
    for (int64_t r = 0; r < row.count; ++r) {
      int64_t done = 0;
      const auto by_runs_of = [&]<int Taps>() __attribute__((always_inline)) {
        for (; done + Taps <= work.column_count; done += Taps) {
          const Column& column = work.columns[done];
          add_taps<Taps>(sums, maps,
                         in + (row.links[r].position + column.position + work.i * maps.other_step) * channels + c,
                         maps.taps + (row.links[r].tap + column.tap) * maps.tap_pitch + c, lanes);
        }
      };
      if constexpr (Direction != 0 && Pixels > 1) {
        by_runs_of.template operator()<5>();
        by_runs_of.template operator()<3>();
      }
      by_runs_of.template operator()<1>();
    }
    DYSEG_UNROLL
    for (int v = 0; v < Count; ++v) {
      const ChannelFinish<T, Used> linear(maps.finish, c + v * Lanes::kCount, lanes);
      DYSEG_UNROLL
      for (int p = 0; p < Pixels; ++p) sums[p][v] = linear(sums[p][v], pixel_of(p));
    }
    with_curve(Direction < 0 ? Curve::None : maps.finish.curve, [&]<Curve Kind>() {
      DYSEG_UNROLL
      for (int k = 0; k < Pixels * Count; ++k)
        lanes.store(out + pixel_of(k / Count) * channels + c + k % Count * Lanes::kCount,
                    bent<Kind>(sums[k / Count][k % Count]));
    });
  }
};

template <class Lanes, class T>
void filter_line(const Maps& maps, const Row& row, const Line& line) {
  (maps.direction == 0  ? Filter<Lanes, T, 0>::run
   : maps.direction > 0 ? Filter<Lanes, T, 1>::run
                        : Filter<Lanes, T, -1>::run)(maps, row, line);
}

}  // namespace
}  // namespace dyseg::cpu::depthwise
