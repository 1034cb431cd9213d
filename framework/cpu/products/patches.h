#pragma once

#include <dyseg/framework/backend/backend.h>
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

}  // namespace dyseg::cpu
