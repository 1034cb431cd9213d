// Vectors of floats, and how to move only their first lanes.
#pragma once

#include <cstdint>

#include <dyseg/framework/dtype.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define DYSEG_INLINE [[gnu::always_inline]] inline
#define DYSEG_UNROLL _Pragma("GCC unroll 16")

namespace dyseg::cpu {
namespace {  // NOLINT(google-build-namespaces)

// In each, load() leaves the other lanes zero, and neither touches the memory behind them.

#ifdef __AVX512F__
struct SixteenLanes {
  using Vector [[gnu::vector_size(64)]] = float;
  static constexpr int64_t kCount = 16;

  explicit SixteenLanes(int64_t used) : mask(static_cast<__mmask16>((1U << used) - 1)) {}
  DYSEG_INLINE Vector load(const float* from) const { return _mm512_maskz_loadu_ps(mask, from); }
  DYSEG_INLINE void store(float* to, Vector values) const { _mm512_mask_storeu_ps(to, mask, values); }
#ifdef __AVX512BF16__
  DYSEG_INLINE Vector load(const BFloat16* from) const { return widened(_mm256_maskz_loadu_epi16(mask, from)); }
  DYSEG_INLINE void store(BFloat16* to, Vector values) const { _mm256_mask_storeu_epi16(to, mask, rounded(values)); }

  DYSEG_INLINE static Vector widened(__m256i halves) {
    using Words [[gnu::vector_size(64)]] = uint32_t;
    return __builtin_bit_cast(Vector, __builtin_bit_cast(Words, _mm512_maskz_cvtepu16_epi32(0xffff, halves)) << 16);
  }
  DYSEG_INLINE static __m256i rounded(Vector values) { return __builtin_bit_cast(__m256i, _mm512_cvtneps_pbh(values)); }
#endif

  __mmask16 mask;
};
#endif

struct EightLanes {
  using Vector [[gnu::vector_size(32)]] = float;
  static constexpr int64_t kCount = 8;

#ifdef __AVX2__
  explicit EightLanes(int64_t used)
      : mask(_mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(used)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))) {
  }
  DYSEG_INLINE Vector load(const float* from) const { return _mm256_maskload_ps(from, mask); }
  DYSEG_INLINE void store(float* to, Vector values) const { _mm256_maskstore_ps(to, mask, values); }

  __m256i mask;
#else
  explicit EightLanes(int64_t used) : bytes(used * sizeof(float)) {}
  DYSEG_INLINE Vector load(const float* from) const {
    Vector values{};
    __builtin_memcpy(&values, from, bytes);
    return values;
  }
  DYSEG_INLINE void store(float* to, Vector values) const { __builtin_memcpy(to, &values, bytes); }

  uint64_t bytes;
#endif
};

/// The same calls for all lanes.
template <class Lanes>
struct Whole {
  using Vector = typename Lanes::Vector;

  DYSEG_INLINE static Vector load(const float* from) {
    Vector values;
    __builtin_memcpy(&values, from, sizeof values);
    return values;
  }
  DYSEG_INLINE static void store(float* to, Vector values) { __builtin_memcpy(to, &values, sizeof values); }
#ifdef __AVX512BF16__
  DYSEG_INLINE static Vector load(const BFloat16* from) { return Lanes::widened(_mm256_loadu_epi16(from)); }
  DYSEG_INLINE static void store(BFloat16* to, Vector values) { _mm256_storeu_epi16(to, Lanes::rounded(values)); }
#endif
};

/// Calls body(first channel, lanes) for each vector of `channels`.
template <class Lanes, class Body>
DYSEG_INLINE void by_vectors(int64_t channels, const Body& body) {
  int64_t c = 0;
  for (; c + Lanes::kCount <= channels; c += Lanes::kCount) body(c, Whole<Lanes>());
  if (c < channels) body(c, Lanes(channels - c));
}

}  // namespace
}  // namespace dyseg::cpu
