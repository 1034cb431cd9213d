#include <array>

#include <dyseg/framework/cpu/products/gemm.h>
#include <dyseg/framework/cpu/simd.h>

namespace dyseg::cpu {
namespace {

template <int64_t Count, class T>
DYSEG_INLINE void copy_in_steps(const T* from, int64_t count, T* to) {
  for (int64_t i = 0; i + Count < count; i += Count) __builtin_memcpy(to + i, from + i, Count * sizeof(T));
  __builtin_memcpy(to + count - Count, from + count - Count, Count * sizeof(T));
}

/// Most runs are too short for a call of memcpy to pay.
template <class T>
DYSEG_INLINE void copy_run(const T* from, int64_t count, T* to) {
  constexpr int64_t kInVector = sizeof(Floats) / sizeof(T);
  if (count >= kInVector) return copy_in_steps<kInVector>(from, count, to);
  if (count >= kInVector / 2) return copy_in_steps<kInVector / 2>(from, count, to);
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

struct Window {
  int64_t image, top, left;
};

}  // namespace

template <class T>
bool Patches::gather(Span rows, Span columns, T* to, int64_t pitch) const {
  const int64_t channels = c_.x[1];
  const Size2 plane(c_.x[2], c_.x[3]);
  const Size2 result(c_.y[2], c_.y[3]);
  std::array<Window, kPanel> windows{};
  int64_t x = rows.first % result.width;
  int64_t y = rows.first / result.width % result.height;
  int64_t image = rows.first / result.area();
  bool is_inside_across = c_.dilation.width == 1;
  for (int64_t i = 0; i < rows.count; ++i) {
    windows[i] = {image, y * c_.stride.height - c_.padding.height, x * c_.stride.width - c_.padding.width};
    is_inside_across = is_inside_across && windows[i].left >= 0 && windows[i].left + c_.w[3] <= plane.width;
    if (++x < result.width) continue;
    x = 0;
    y = y + 1 == result.height ? 0 : y + 1;
    image += y == 0 ? 1 : 0;
  }
  // Then the taps of a row are one run in memory.
  const int64_t taps_in_run = is_inside_across ? c_.w[3] : 1;
  const int64_t run = taps_in_run * channels;
  bool holds_any = false;
  for (int64_t column = columns.first, count = 0; column < columns.end(); column += count) {
    const int64_t tap = column / run * taps_in_run;
    const int64_t down = tap / c_.w[3] * c_.dilation.height;
    const int64_t across = tap % c_.w[3] * c_.dilation.width;
    const int64_t skipped = column % run;
    count = std::min(run - skipped, columns.end() - column);
    for (int64_t i = 0; i < rows.count; ++i) {
      const auto [n, top, left] = windows[i];
      T* const place = to + i * pitch + column - columns.first;
      if (top + down < 0 || top + down >= plane.height || left + across < 0 || left + across >= plane.width) {
        std::fill_n(place, count, T{});
        continue;
      }
      holds_any = true;
      copy_run(static_cast<const T*>(x_) + ((n * plane.height + top + down) * plane.width + left + across) * channels +
                   skipped,
               count, place);
    }
  }
  return holds_any;
}

template bool Patches::gather(Span, Span, float*, int64_t) const;
template bool Patches::gather(Span, Span, BFloat16*, int64_t) const;

}  // namespace dyseg::cpu
