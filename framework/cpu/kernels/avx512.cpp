// The only file that is compiled for AVX-512's float32 instructions.
#include <dyseg/framework/cpu/kernels/all_kernels.h>

#ifdef __AVX512F__
namespace dyseg::cpu {

constinit const VectorKernels kAvx512Kernels = kernels_for<SixteenLanes>();

}  // namespace dyseg::cpu
#endif
