#include <atomic>
#include <exception>

#include <dyseg/framework/cpu/kernels/all_kernels.h>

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

const Bf16Kernels& bf16_kernels() {
#ifdef __x86_64__
  return kAvx512Bf16Kernels;
#else
  std::terminate();  // No such CPU takes Precision::Bf16.
#endif
}

const MapKernels& map_kernels(DType dtype) {
  return dtype == DType::BFloat16 ? bf16_kernels().maps : vector_kernels().maps;
}

}  // namespace dyseg::cpu
