#include <array>

#include <dyseg/framework/cpu/products/gemm.h>
#include <dyseg/framework/cpu/simd.h>

namespace dyseg::cpu {
namespace {

/// Most runs are too short for a call of memcpy to pay.
DYSEG_INLINE void copy_run(const float* from, int64_t count, float* to) {
  if (count < kLanes) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i];
    return;
  }
  for (int64_t i = 0; i + kLanes < count; i += kLanes) store(to + i, load(from + i));
  store(to + count - kLanes, load(from + count - kLanes));
}

struct Window {
  int64_t image, top, left;
};

}  // namespace

bool Patches::gather(Span rows, Span columns, float* to, int64_t pitch) const {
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
      float* const place = to + i * pitch + column - columns.first;
      if (top + down < 0 || top + down >= plane.height || left + across < 0 || left + across >= plane.width) {
        std::fill_n(place, count, 0.0F);
        continue;
      }
      holds_any = true;
      copy_run(x_ + ((n * plane.height + top + down) * plane.width + left + across) * channels + skipped, count, place);
    }
  }
  return holds_any;
}

}  // namespace dyseg::cpu
