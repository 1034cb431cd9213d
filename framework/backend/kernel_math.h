#pragma once

#include <cmath>
#include <cstdint>

#include <dyseg/framework/portable.h>

namespace dyseg {

/// e^x for x <= 0, to about one unit in the last place. Unlike the C library's, it vectorises.
DYSEG_HD inline float exp_nonpositive(float x) {
  constexpr float kLeast = -87.0F;  // Below this the result would be subnormal, and slow to compute with.
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n into the low bits; ln 2 comes in two parts so that r is exact.
  constexpr float kRounder = 12582912.0F;
  const float clamped = x < kLeast ? kLeast : x;
  const float shifted = clamped * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  const float r = (clamped - n * 0.693359375F) + n * 2.12194440e-4F;
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  const auto power_of_two = bits_as<float>((bits_as<uint32_t>(shifted) + 127U) << 23);
  return x < kLeast ? 0.0F : series * power_of_two;
}

DYSEG_HD inline float logistic(float x) {
  const float small = exp_nonpositive(-fabsf(x));  // Cannot overflow, on either side.
  return (x >= 0 ? 1 : small) / (1 + small);
}

/// For counters that several calls of one launch share. Integers sum to the same in any order.
DYSEG_HD inline void add_atomically(int64_t* counter, int64_t amount) {
#ifdef __CUDA_ARCH__
  atomicAdd(reinterpret_cast<unsigned long long*>(counter), static_cast<unsigned long long>(amount));
#else
  __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
#endif
}

/// The largest of `count` values that lie `stride` apart.
DYSEG_HD inline float largest_of(const float* values, int64_t count, int64_t stride) {
  float largest = values[0];
  for (int64_t k = 1; k < count; ++k) largest = values[k * stride] > largest ? values[k * stride] : largest;
  return largest;
}

}  // namespace dyseg
