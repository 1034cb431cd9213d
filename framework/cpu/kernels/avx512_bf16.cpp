// The only file that is compiled for AVX512_BF16.
#include <dyseg/framework/cpu/kernels/all_kernels.h>

#ifdef __AVX512BF16__
namespace dyseg::cpu {
namespace {

using Vector = SixteenLanes::Vector;

struct PairProducts {
  DYSEG_INLINE static void add(Vector& sum, float left, const Vector& right) {
    sum =
        _mm512_dpbf16_ps(sum, __builtin_bit_cast(__m512bh, right), __builtin_bit_cast(__m512bh, _mm512_set1_ps(left)));
  }
};

void round_all(const float* from, int64_t count, BFloat16* to) {
  by_vectors<SixteenLanes>(count, [=](int64_t i, auto lanes) { lanes.store(to + i, lanes.load(from + i)); });
}

void join(const BFloat16* even, const BFloat16* odd, int64_t count, float* to, int64_t pitch) {
  using Words [[gnu::vector_size(64)]] = uint32_t;
  by_vectors<SixteenLanes>(count, [=](int64_t j, auto lanes) {
    const Words pairs =
        __builtin_bit_cast(Words, lanes.load(even + j)) >> 16 | __builtin_bit_cast(Words, lanes.load(odd + j));
    __builtin_memcpy(to + j / kPanel * pitch, &pairs, sizeof pairs);
  });
}

}  // namespace

constinit const Bf16Kernels kAvx512Bf16Kernels{StripKernel<Vector, PairProducts>::run, round_all, join,
                                               map_kernels_for<SixteenLanes, BFloat16>()};

}  // namespace dyseg::cpu
#endif
