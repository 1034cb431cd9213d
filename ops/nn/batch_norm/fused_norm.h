// Batch norm, the shortcut and ReLU in our own kernels: two passes over memory forward, and two backward.
#pragma once

#include <cmath>

#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

/// A view of the [kRows, C] table that a batch norm's forward pass leaves for backward.
struct Coefficients {
  /// kShare is 1 / (the values behind the statistics), or 0 with running statistics.
  enum Row { kMean, kInverseDeviation, kGain, kBias, kShare, kRows };

  /// Those of W channels.
  template <int W>
  struct Held {
    DYSEG_HD float standardized(float x, int lane) const { return (x - mean[lane]) * inverse_deviation[lane]; }
    /// Backward repeats this to see where ReLU cut, so the rounding is spelt out.
    DYSEG_HD float normalized(float x, int lane) const { return fmaf(x - mean[lane], gain[lane], bias[lane]); }

    Packet<W> mean, inverse_deviation, gain, bias;
    float share;
  };

  explicit Coefficients(const Tensor& table) : values(table.data()), channels(table.size(1)) {}
  template <int W>
  DYSEG_HD Held<W> from(int64_t c) const {
    const auto row = [&](Row which) { return load_channels<W>(values + which * channels, c, channels); };
    return {row(kMean), row(kInverseDeviation), row(kGain), row(kBias), values[kShare * channels]};
  }

  const float* values;
  int64_t channels;
};

/// That table. Batch statistics span the ranks of a GlobalBatch, and update the running ones.
Tensor norm_coefficients(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options);

/// `op` has the inputs x, scale, bias, mean, variance and shortcut, in this order.
Tensor record_fused_norm(const Op& op, const Tensor& x, const BatchNormTensors& tensors,
                         const BatchNormOptions& options, const NormTail& tail);

}  // namespace dyseg
