#include <dyseg/framework/cpu/simd.h>
#include <dyseg/framework/cpu/strip_kernel.h>

namespace dyseg::cpu {

void multiply(const Strip& strip) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return multiply_avx512(strip);
#endif
  StripKernel<Floats>::run(strip);
}

}  // namespace dyseg::cpu
