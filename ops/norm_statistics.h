#pragma once

#include <cmath>

#include <dyseg/ops/ops.h>

namespace dyseg {

/// A view of the [kRows, C] table that a batch norm's forward pass leaves for backward.
struct Coefficients {
  /// kShare is 1 / (the values behind the statistics), or 0 with running statistics.
  enum Row { kMean, kInverseDeviation, kGain, kBias, kShare, kRows };

  explicit Coefficients(const Tensor& table) : values(table.data()), channels(table.size(1)) {}
  DYSEG_HD float at(Row row, int64_t c) const { return values[row * channels + c]; }
  DYSEG_HD float centred(float x, int64_t c) const { return x - at(kMean, c); }
  DYSEG_HD float standardized(float x, int64_t c) const { return centred(x, c) * at(kInverseDeviation, c); }
  /// Backward repeats this to see where ReLU cut, so the rounding is spelt out.
  DYSEG_HD float normalized(float x, int64_t c) const { return fmaf(centred(x, c), at(kGain, c), at(kBias, c)); }

  const float* values;
  int64_t channels;
};

/// That table. Batch statistics span the ranks of a GlobalBatch, and update the running ones.
Tensor norm_coefficients(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options);

}  // namespace dyseg
