// The only file that is compiled for AVX-512.
#include <dyseg/framework/cpu/strip_kernel.h>

namespace dyseg::cpu {

void multiply_avx512(const Strip& strip) {
  using Wide [[gnu::vector_size(64)]] = float;
  StripKernel<Wide>::run(strip);
}

}  // namespace dyseg::cpu
