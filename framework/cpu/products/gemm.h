#pragma once

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/epilogue.h>
#include <dyseg/framework/cpu/products/blocks.h>

namespace dyseg::cpu {

/// A convolution's input as a matrix that is never stored whole: a row for each pixel of the result, which holds the
/// channels of each tap in turn.
class Patches {
 public:
  Patches(const Convolution& convolution, const Tensor& x) : c_(convolution), x_(x.data()) {}

  /// Copies a block, with zeros for the padding. Returns false if it is all padding.
  bool gather(Span rows, Span columns, float* to, int64_t pitch) const;

 private:
  const Convolution& c_;
  const float* x_;
};

/// product = epilogue(a b). The result does not depend on the number of threads. With Bf16, which the CPU must have, a
/// and b are rounded, and the sums stay float32.
void blocked_gemm(const Matrix& a, const Matrix& b, const Matrix& product, const Epilogue& epilogue = {},
                  Precision precision = Precision::Fp32);
void blocked_gemm(const Patches& a, const Matrix& b, const Matrix& product, const Epilogue& epilogue);

}  // namespace dyseg::cpu
