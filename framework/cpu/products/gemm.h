#pragma once

#include <dyseg/framework/backend/epilogue.h>
#include <dyseg/framework/backend/matrix.h>
#include <dyseg/framework/cpu/products/patches.h>

namespace dyseg::cpu {

/// product = epilogue(a b). The result does not depend on the number of threads. With Bf16, which the CPU must have, a
/// and b are rounded, and the sums stay float32.
void blocked_gemm(const Matrix& a, const Matrix& b, const Matrix& product, const Epilogue& epilogue = {},
                  Precision precision = Precision::Fp32);
void blocked_gemm(const Patches& a, const Matrix& b, const Matrix& product, const Epilogue& epilogue);

}  // namespace dyseg::cpu
