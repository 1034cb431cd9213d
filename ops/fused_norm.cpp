#include <cmath>

#include <dyseg/framework/launch.h>
#include <dyseg/ops/fused_norm.h>

namespace dyseg {
namespace {

/// A view of the [4, C] table that forward leaves for backward.
struct Coefficients {
  enum Row { kMean, kInverseDeviation, kGain, kBias, kRows };

  explicit Coefficients(const Tensor& table) : values(table.data()), channels(table.size(1)) {}
  DYSEG_HD float at(Row row, int64_t c) const { return values[row * channels + c]; }
  DYSEG_HD float centred(float x, int64_t c) const { return x - at(kMean, c); }
  /// Backward repeats this to see where ReLU cut, so the rounding is spelt out.
  DYSEG_HD float normalized(float x, int64_t c) const { return fmaf(centred(x, c), at(kGain, c), at(kBias, c)); }

  const float* values;
  int64_t channels;
};

struct Tabulate {
  const float *scale, *bias;
  float* table;
  float epsilon;
  int64_t channels;
  DYSEG_HD void operator()(int64_t c, float mean, float variance) const {
    const float inverse_deviation = 1 / sqrtf(variance + epsilon);
    table[Coefficients::kMean * channels + c] = mean;
    table[Coefficients::kInverseDeviation * channels + c] = inverse_deviation;
    table[Coefficients::kGain * channels + c] = inverse_deviation * scale[c];
    table[Coefficients::kBias * channels + c] = bias[c];
  }
};

struct FromRunningStatistics {
  Tabulate tabulate;
  const float *mean, *variance;
  DYSEG_HD void operator()(int64_t c) const { tabulate(c, mean[c], variance[c]); }
};

/// Moments about one of the values, so that a large mean does not cancel the variance's digits.
struct Moments {
  const float *x, *origin;
  int64_t channels;
  DYSEG_HD Sums<2> operator()(int64_t p, int64_t c) const {
    const float offset = x[p * channels + c] - origin[c];
    return {{offset, offset * offset}};
  }
};

struct FromMoments {
  Tabulate tabulate;
  const float *sums, *origin;
  float *running_mean, *running_variance;
  float count, momentum;
  DYSEG_HD void operator()(int64_t c) const {
    const float offset = sums[c] / count;
    const float spread = sums[tabulate.channels + c] / count - offset * offset;
    const float variance = spread < 0 ? 0 : spread;
    tabulate(c, origin[c] + offset, variance);
    running_mean[c] = momentum * running_mean[c] + (1 - momentum) * (origin[c] + offset);
    running_variance[c] = momentum * running_variance[c] + (1 - momentum) * variance * (count / (count - 1));
  }
};

Tensor coefficients_of(const Tensor& x, const BatchNormTensors& t, const BatchNormOptions& options) {
  const auto [pixels, channels] = pixels_and_channels(x);
  Tensor table = empty({Coefficients::kRows, channels}, x.device());
  const Tabulate tabulate{t.scale.data(), t.bias.data(), table.mutable_data(), options.epsilon, channels};
  if (!options.use_batch_statistics) {
    for_each(x.device(), channels, FromRunningStatistics{tabulate, t.mean.data(), t.variance.data()});
    return table;
  }
  // The middle of the first image: zero padding makes a corner untypical.
  const float* origin = x.data() + (x.size(2) / 2 * x.size(3) + x.size(3) / 2) * channels;
  const Tensor sums = sum_rows(x.device(), {pixels, channels}, Moments{x.data(), origin, channels});
  for_each(x.device(), channels,
           FromMoments{tabulate, sums.data(), origin, t.mean.mutable_data(), t.variance.mutable_data(),
                       static_cast<float>(pixels), options.momentum});
  return table;
}

template <bool Adds>
struct Normalize {
  Coefficients coefficients;
  const float *x, *shortcut;
  float* y;
  float floor;  // 0 for ReLU, else minus infinity.
  DYSEG_HD void operator()(int64_t p, int64_t c) const {
    const int64_t i = p * coefficients.channels + c;
    float value = coefficients.normalized(x[i], c);
    if constexpr (Adds) value += shortcut[i];
    y[i] = value < floor ? floor : value;
  }
};

/// The gradient before ReLU, where x alone shows whether it cut.
struct GateByInput {
  const float *dy, *x;
  float floor;
  DYSEG_HD float operator()(const Coefficients& coefficients, int64_t i, int64_t c) const {
    const float gradient = dy[i];
    return coefficients.normalized(x[i], c) > floor ? gradient : 0;
  }
};

/// The same where it takes y. It also stores the result, which is the shortcut's gradient.
struct GateByOutput {
  const float *dy, *y;
  float* gated;
  DYSEG_HD float operator()(const Coefficients& /*coefficients*/, int64_t i, int64_t /*c*/) const {
    const float gradient = dy[i];
    return gated[i] = y[i] > 0 ? gradient : 0;
  }
};

/// Summed over the pixels, the gradients of the bias and of the scale.
template <class Gate>
struct GradientTerms {
  Coefficients coefficients;
  Gate gate;
  const float* x;
  DYSEG_HD Sums<2> operator()(int64_t p, int64_t c) const {
    const int64_t i = p * coefficients.channels + c;
    const float gradient = gate(coefficients, i, c);
    return {{gradient, gradient * coefficients.centred(x[i], c) * coefficients.at(Coefficients::kInverseDeviation, c)}};
  }
};

/// dx = gain (g - mean(g) - normalised x mean(g normalised x)). The means come from the batch statistics' own gradient.
struct InputGradient {
  Coefficients coefficients;
  GateByInput gate;
  const float* sums;
  float* dx;
  float share;  // 1 / pixels, or 0 with running statistics.
  DYSEG_HD void operator()(int64_t p, int64_t c) const {
    const int64_t i = p * coefficients.channels + c;
    const float unit = coefficients.centred(gate.x[i], c) * coefficients.at(Coefficients::kInverseDeviation, c);
    const float through_statistics = share * (sums[c] + unit * sums[coefficients.channels + c]);
    dx[i] = coefficients.at(Coefficients::kGain, c) * (gate(coefficients, i, c) - through_statistics);
  }
};

struct CopyRow {
  const float* from;
  float* to;
  DYSEG_HD void operator()(int64_t c) const { to[c] = from[c]; }
};

Tensor row_of(const Tensor& table, int64_t row) {
  Tensor copy = empty({table.size(1)}, table.device());
  for_each(table.device(), copy.count(), CopyRow{table.data() + row * copy.count(), copy.mutable_data()});
  return copy;
}

float floor_of(bool relu) { return relu ? 0 : -INFINITY; }

struct NormBackward {
  Saved x, y;
  Tensor table;
  bool relu, adds, by_batch;

  void operator()(const Tensor& dy, Grads& grads) const {
    const Device device = dy.device();
    const Grid grid = pixels_and_channels(dy);
    const Coefficients coefficients(table);
    const float* input = x.get().data();
    const Tensor gated = relu && adds ? overwrite_or_allocate(dy) : dy;
    const GateByInput gate{gated.data(), input, floor_of(relu && !adds)};
    const Tensor sums = relu && adds
                            ? sum_rows(device, grid,
                                       GradientTerms<GateByOutput>{
                                           coefficients, {dy.data(), y.get().data(), gated.mutable_data()}, input})
                            : sum_rows(device, grid, GradientTerms<GateByInput>{coefficients, gate, input});
    if (grads.needs(0)) {
      Tensor dx = adds ? empty_like(dy) : overwrite_or_allocate(dy);
      const float share = by_batch ? 1 / static_cast<float>(grid.rows) : 0;
      for_each(device, grid, InputGradient{coefficients, gate, sums.data(), dx.mutable_data(), share});
      grads.add(0, std::move(dx));
    }
    if (grads.needs(1)) grads.add(1, row_of(sums, 1));
    if (grads.needs(2)) grads.add(2, row_of(sums, 0));
    grads.add(5, gated);
  }
};

struct FoldNorm {
  const float *conv_bias, *scale, *bias, *mean, *variance;
  float *gain, *shift;
  float epsilon;
  DYSEG_HD void operator()(int64_t c) const {
    gain[c] = scale[c] / sqrtf(variance[c] + epsilon);
    shift[c] = ((conv_bias == nullptr ? 0 : conv_bias[c]) - mean[c]) * gain[c] + bias[c];
  }
};

}  // namespace

Tensor record_fused_norm(const Op& op, const Tensor& x, const BatchNormTensors& tensors,
                         const BatchNormOptions& options, const NormTail& tail) {
  const Tensor table = coefficients_of(x, tensors, options);
  const Tensor y = empty_like(x);
  const bool adds = tail.shortcut.defined();
  if (adds) {
    for_each(
        x.device(), pixels_and_channels(x),
        Normalize<true>{Coefficients(table), x.data(), tail.shortcut.data(), y.mutable_data(), floor_of(tail.relu)});
  } else {
    for_each(x.device(), pixels_and_channels(x),
             Normalize<false>{Coefficients(table), x.data(), nullptr, y.mutable_data(), floor_of(tail.relu)});
  }
  return op.record(
      y, NormBackward{save(x), save_if(adds && tail.relu, y), table, tail.relu, adds, options.use_batch_statistics});
}

Epilogue norm_as_epilogue(const Tensor& bias, const BatchNormTensors& t, float epsilon, const NormTail& tail) {
  Epilogue epilogue{empty_like(t.scale), empty_like(t.scale), tail.shortcut, tail.relu};
  for_each(t.scale.device(), t.scale.count(),
           FoldNorm{bias.defined() ? bias.data() : nullptr, t.scale.data(), t.bias.data(), t.mean.data(),
                    t.variance.data(), epilogue.scale.mutable_data(), epilogue.shift.mutable_data(), epsilon});
  return epilogue;
}

}  // namespace dyseg
