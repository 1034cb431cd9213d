#include <atomic>

#include <dyseg/framework/cpu/kernels/all_kernels.h>

namespace dyseg::cpu {
namespace {

constexpr VectorKernels kNarrowKernels = kernels_for<EightLanes>();
std::atomic<bool> stays_narrow = false;
std::atomic<Multiply> imitated_pairs = nullptr;

}  // namespace

const VectorKernels& vector_kernels() {
#ifdef __x86_64__
  if (!stays_narrow && __builtin_cpu_supports("avx512f")) return kAvx512Kernels;
#endif
  return kNarrowKernels;
}

void use_narrow_vectors(bool narrow) { stays_narrow = narrow; }

Multiply multiply_pairs() {
#ifdef __x86_64__
  if (imitated_pairs == nullptr && __builtin_cpu_supports("avx512bf16")) return kAvx512Pairs;
#endif
  return imitated_pairs;
}

void imitate_pairs(Multiply multiply) { imitated_pairs = multiply; }

}  // namespace dyseg::cpu
