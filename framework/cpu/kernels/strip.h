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

  const float* a = nullptr;
  int64_t a_pitch = kPacked;  ///< Between its rows; kPacked if `a` is one panel of the transpose.
  const float* b = nullptr;
  int64_t b_pitch = 0;  ///< Between its panels.
  float* c = nullptr;
  int64_t c_pitch = 0;
  int64_t rows = 0, panels = 0, depth = 0;
  bool accumulate = false;
  const float* next_a = nullptr;  ///< kPanel rows that are fetched meanwhile.
};

}  // namespace dyseg::cpu
