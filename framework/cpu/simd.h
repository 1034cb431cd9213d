// Short vectors of floats, in the compiler's portable notation.
#pragma once

#include <cstdint>

#include <dyseg/framework/cpu/kernels/lanes.h>

namespace dyseg::cpu {

constexpr int64_t kLanes = 8;
using Floats [[gnu::vector_size(kLanes * sizeof(float))]] = float;

DYSEG_INLINE Floats load(const float* from) {
  Floats values;
  __builtin_memcpy(&values, from, sizeof values);
  return values;
}

DYSEG_INLINE void store(float* to, Floats values) { __builtin_memcpy(to, &values, sizeof values); }

/// Transposes an 8 x 8 block.
DYSEG_INLINE void transpose_block(const float* from, int64_t from_pitch, float* to, int64_t to_pitch) {
  Floats pairs[8];
  Floats quads[8];
  DYSEG_UNROLL
  for (int i = 0; i < 8; i += 2) {
    const Floats upper = load(from + i * from_pitch);
    const Floats lower = load(from + (i + 1) * from_pitch);
    pairs[i] = __builtin_shufflevector(upper, lower, 0, 8, 1, 9, 4, 12, 5, 13);
    pairs[i + 1] = __builtin_shufflevector(upper, lower, 2, 10, 3, 11, 6, 14, 7, 15);
  }
  DYSEG_UNROLL
  for (int i = 0; i < 8; i += 2) {
    const int first = i / 4 * 4 + i % 4 / 2;
    quads[i] = __builtin_shufflevector(pairs[first], pairs[first + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    quads[i + 1] = __builtin_shufflevector(pairs[first], pairs[first + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
  DYSEG_UNROLL
  for (int i = 0; i < 4; ++i) {
    store(to + i * to_pitch, __builtin_shufflevector(quads[i], quads[i + 4], 0, 1, 2, 3, 8, 9, 10, 11));
    store(to + (i + 4) * to_pitch, __builtin_shufflevector(quads[i], quads[i + 4], 4, 5, 6, 7, 12, 13, 14, 15));
  }
}

}  // namespace dyseg::cpu
