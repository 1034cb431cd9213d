#include <atomic>

#include <dyseg/framework/cpu/kernels/winograd_kernels.h>

namespace dyseg::cpu {
namespace {

constexpr VectorKernels kNarrowKernels = kernels_for<EightLanes>();
std::atomic<bool> stays_narrow = false;

}  // namespace

const VectorKernels& vector_kernels() {
#ifdef __x86_64__
  if (!stays_narrow && __builtin_cpu_supports("avx512f")) return kAvx512Kernels;
#endif
  return kNarrowKernels;
}

void use_narrow_vectors(bool narrow) { stays_narrow = narrow; }

}  // namespace dyseg::cpu
