// The only file that is compiled for AVX512_BF16.
#include <dyseg/framework/cpu/kernels/lanes.h>
#include <dyseg/framework/cpu/kernels/strip_kernel.h>
#include <dyseg/framework/cpu/kernels/vector_kernels.h>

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

}  // namespace

constinit const Multiply kAvx512Pairs = StripKernel<Vector, PairProducts>::run;

}  // namespace dyseg::cpu
#endif
