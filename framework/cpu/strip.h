// The innermost matrix product, which GEMM and Winograd share.
//
// It is ours because a library's sgemm packs both operands on every call, from memory that our allocator does not see.
// Here, Winograd's transforms write the packed form directly, and a convolution's input is read where it lies.
#pragma once

#include <cstdint>

namespace dyseg::cpu {

/// A packed operand is cut into panels of this many columns, each stored as [depth][kPanel].
constexpr int64_t kPanel = 16;

/// c (+)= a b, for up to kPanel rows. Each element is summed in the order of the depth, whatever the instruction set.
struct Strip {
  static constexpr int64_t kPacked = 0;

  const float* a;
  int64_t a_pitch;  ///< Between its rows; kPacked if `a` is one panel of the transpose.
  const float* b;
  int64_t b_pitch;  ///< Between its panels.
  float* c;
  int64_t c_pitch;
  int64_t rows, panels, depth;
  bool accumulate;
  const float* next_a = nullptr;  ///< kPanel rows that are fetched meanwhile.
};

/// With the widest vectors that this CPU has.
void multiply(const Strip& strip);

void multiply_avx512(const Strip& strip);

}  // namespace dyseg::cpu
