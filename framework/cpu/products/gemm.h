#pragma once

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/epilogue.h>
#include <dyseg/framework/cpu/products/blocks.h>

namespace dyseg::cpu {

/// A convolution's input as a matrix that is never stored whole: a row for each pixel of the result, which holds the
/// channels of each tap in turn.
class Patches {
 public:
  Patches(const Convolution& convolution, const Tensor& x) : c_(convolution), x_(x.raw()) {}

  /// Copies a block, with zeros for the padding. Returns false if it is all padding. T is the input's type.
  template <class T>
  bool gather(Span rows, Span columns, T* to, int64_t pitch) const;

 private:
  const Convolution& c_;
  const void* x_;
};

/// product = epilogue(a b). The result does not depend on the number of threads. If a is bfloat16, which the CPU must
/// have, b and the product may be of either type: b is rounded, and the sums are float32.
void blocked_gemm(const Matrix& a, const Matrix& b, const Matrix& product, const Epilogue& epilogue = {});
void blocked_gemm(const Patches& a, const Matrix& b, const Matrix& product, const Epilogue& epilogue);

}  // namespace dyseg::cpu
