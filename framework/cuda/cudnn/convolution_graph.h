// A convolution, and what is fused behind it, in the terms of cuDNN's graph API.
#pragma once

#include <string>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/cuda/cudnn/descriptor.h>

namespace dyseg::cuda {

struct ConvolutionKind {
  /// In one line, which differs between any two kinds.
  std::string describe() const;

  Convolution convolution;
  Convolution::Pass pass;
  DType dtype;  ///< Of all operands.
  Fusion fusion = {};
};

/// As in Backend::convolve().
struct Operands {
  const Tensor& result_of(Convolution::Pass pass) const { return pass == Convolution::Pass::Forward ? y : x; }
  Tensor& result_of(Convolution::Pass pass) { return pass == Convolution::Pass::Forward ? y : x; }

  Tensor x, w, y;
  Epilogue epilogue;
};

/// `handle` may be null.
Descriptor describe_graph(const ConvolutionKind& kind, cudnnHandle_t handle);
Descriptor describe_pointers(const Operands& operands, Fusion fusion, const Tensor& workspace);

}  // namespace dyseg::cuda
