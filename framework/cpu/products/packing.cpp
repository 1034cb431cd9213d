#include <cstring>

#include <dyseg/framework/cpu/products/packing.h>
#include <dyseg/framework/cpu/simd.h>

namespace dyseg::cpu {

void pack(const Operand& from, Span depth, Span width, float* to) {
  const int64_t pitch = panel_pitch(depth.count);
  const int64_t full_width = width.count / kPanel * kPanel;
  int64_t fast_depth = depth.count;
  if (from.width_step == 1) {
    constexpr int64_t kRowsAhead = 4;
    for (int64_t k = 0; k < depth.count; ++k) {
      const float* row = from.at(depth.first + k, width.first);
      const float* ahead = k + kRowsAhead < depth.count ? row + kRowsAhead * from.depth_step : row;
      for (int64_t j = 0; j < full_width; j += kPanel) {
        __builtin_prefetch(ahead + j);
        std::memcpy(to + j / kPanel * pitch + k * kPanel, row + j, kPanel * sizeof(float));
      }
    }
  } else {
    fast_depth = depth.count / kLanes * kLanes;
    for (int64_t j = 0; j < full_width; j += kLanes) {
      for (int64_t k = 0; k < fast_depth; k += kLanes) {
        transpose_block(from.at(depth.first + k, width.first + j), from.width_step,
                        to + j / kPanel * pitch + k * kPanel + j % kPanel, kPanel);
      }
    }
  }
  for (int64_t k = 0; k < depth.count; ++k) {
    for (int64_t j = k < fast_depth ? full_width : 0; j < whole_panels(width.count); ++j) {
      to[j / kPanel * pitch + k * kPanel + j % kPanel] =
          j < width.count ? *from.at(depth.first + k, width.first + j) : 0;
    }
  }
}

void multiply_ragged(Strip strip, int64_t columns, Multiply multiply) {
  strip.panels = columns / kPanel;
  multiply(strip);
  const size_t rest = columns % kPanel * sizeof(float);
  if (rest == 0) return;
  float edge[kPanel * kPanel] = {};
  float* const c = strip.c + strip.panels * kPanel;
  for (int64_t i = 0; i < strip.rows && strip.accumulate; ++i)
    std::memcpy(edge + i * kPanel, c + i * strip.c_pitch, rest);
  multiply({strip.a, strip.a_pitch, strip.b + strip.panels * strip.b_pitch, 0, edge, kPanel, strip.rows, 1, strip.depth,
            strip.accumulate});
  for (int64_t i = 0; i < strip.rows; ++i) std::memcpy(c + i * strip.c_pitch, edge + i * kPanel, rest);
}

}  // namespace dyseg::cpu
