#pragma once

#include <dyseg/framework/cpu/products/gemm.h>

namespace dyseg::cpu {

/// blocked_gemm() for a bfloat16 `a`, or for `patches` in its place if they are not null. Only a bfloat16 product takes
/// an epilogue.
void multiply_in_pairs(const Matrix& a, const Patches* patches, const Matrix& b, const Matrix& product,
                       const Epilogue& epilogue);
/// For a weight's gradient.
void multiply_in_pairs(const Matrix& a, const Patches& b, const Matrix& product);

}  // namespace dyseg::cpu
