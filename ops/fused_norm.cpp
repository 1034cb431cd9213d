#include <cmath>

#include <dyseg/framework/backend.h>
#include <dyseg/framework/launch.h>
#include <dyseg/framework/ranks.h>
#include <dyseg/ops/fused_norm.h>
#include <dyseg/ops/norm_statistics.h>

namespace dyseg {
namespace {

template <class T, bool Adds>
struct Normalize {
  Coefficients coefficients;
  const T *x, *shortcut;
  T* y;
  float floor;  // 0 for ReLU, else minus infinity.
  DYSEG_HD void operator()(int64_t p, int64_t c) const {
    const int64_t i = p * coefficients.channels + c;
    float value = coefficients.normalized(static_cast<float>(x[i]), c);
    if constexpr (Adds) value += static_cast<float>(shortcut[i]);
    y[i] = static_cast<T>(value < floor ? floor : value);
  }
};

/// The gradient before ReLU, where x alone shows whether it cut.
template <class T>
struct GateByInput {
  const T *dy, *x;
  float floor;
  DYSEG_HD float operator()(const Coefficients& coefficients, int64_t i, int64_t c) const {
    const auto gradient = static_cast<float>(dy[i]);
    return coefficients.normalized(static_cast<float>(x[i]), c) > floor ? gradient : 0;
  }
};

/// The same where it takes y. It also stores the result, which is the shortcut's gradient.
template <class T>
struct GateByOutput {
  const T *dy, *x, *y;
  T* gated;
  DYSEG_HD float operator()(const Coefficients& /*coefficients*/, int64_t i, int64_t /*c*/) const {
    const auto gradient = static_cast<float>(dy[i]);
    const float passed = static_cast<float>(y[i]) > 0 ? gradient : 0;
    gated[i] = static_cast<T>(passed);
    return passed;
  }
};

/// Summed over the pixels, the gradients of the bias and of the scale.
template <class Gate>
struct GradientTerms {
  Coefficients coefficients;
  Gate gate;
  DYSEG_HD Sums<2> operator()(int64_t p, int64_t c) const {
    const int64_t i = p * coefficients.channels + c;
    const float gradient = gate(coefficients, i, c);
    return {{gradient, gradient * coefficients.standardized(static_cast<float>(gate.x[i]), c)}};
  }
};

/// dx = gain (g - mean(g) - z mean(g z)), where z is x standardised. The means are the batch statistics' own gradient.
template <class T>
struct InputGradient {
  Coefficients coefficients;
  GateByInput<T> gate;
  const float* sums;
  T* dx;
  DYSEG_HD void operator()(int64_t p, int64_t c) const {
    const int64_t i = p * coefficients.channels + c;
    const float z = coefficients.standardized(static_cast<float>(gate.x[i]), c);
    const float through_statistics =
        coefficients.at(Coefficients::kShare, c) * (sums[c] + z * sums[coefficients.channels + c]);
    dx[i] = static_cast<T>(coefficients.at(Coefficients::kGain, c) * (gate(coefficients, i, c) - through_statistics));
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

template <class T>
Tensor normalized(const Tensor& x, const Tensor& table, const NormTail& tail) {
  Tensor y = empty_like(x);
  const Coefficients coefficients(table);
  if (tail.shortcut.defined()) {
    for_each(x.device(), pixels_and_channels(x),
             Normalize<T, true>{coefficients, x.data<T>(), tail.shortcut.data<T>(), y.mutable_data<T>(),
                                floor_of(tail.relu)});
  } else {
    for_each(x.device(), pixels_and_channels(x),
             Normalize<T, false>{coefficients, x.data<T>(), nullptr, y.mutable_data<T>(), floor_of(tail.relu)});
  }
  return y;
}

template <class T>
struct NormBackward {
  Saved x, y;
  Tensor table;
  bool relu, adds, spans_ranks;

  void operator()(const Tensor& dy, Grads& grads) const {
    const Device device = dy.device();
    const Grid grid = pixels_and_channels(dy);
    const Coefficients coefficients(table);
    const T* input = x.get().data<T>();
    const Tensor gated = relu && adds ? overwrite_or_allocate(dy) : dy;
    const auto gate = [&] { return GateByInput<T>{gated.data<T>(), x.get().data<T>(), floor_of(relu && !adds)}; };
    const Tensor sums =
        relu && adds ? sum_rows(device, grid,
                                GradientTerms<GateByOutput<T>>{
                                    coefficients, {dy.data<T>(), input, y.get().data<T>(), gated.mutable_data<T>()}})
                     : sum_rows(device, grid, GradientTerms<GateByInput<T>>{coefficients, gate()});
    if (grads.needs(1)) grads.add(1, row_of(sums, 1));
    if (grads.needs(2)) grads.add(2, row_of(sums, 0));
    if (grads.needs(0)) {
      if (spans_ranks) backend(device).sum_over_ranks(sums.mutable_data(), sums.count(), false);
      Tensor dx = adds ? empty_like(dy) : overwrite_or_allocate(dy);
      for_each(device, grid, InputGradient<T>{coefficients, gate(), sums.data(), dx.mutable_data<T>()});
      grads.add(0, std::move(dx));
    }
    grads.add(5, gated);
  }
};

template <class T>
Tensor record_typed(const Op& op, const Tensor& x, const Tensor& table, const NormTail& tail, bool spans_ranks) {
  const Tensor y = normalized<T>(x, table, tail);
  const bool adds = tail.shortcut.defined();
  // Backward needs x anyway, and y follows from it in one pass. So whoever reads y next need not keep it.
  Remake remake;
  if (!adds) remake = [x = save(x), table, tail] { return normalized<T>(x.get(), table, tail); };
  return op.record(y, NormBackward<T>{save(x), save_if(adds && tail.relu, y), table, tail.relu, adds, spans_ranks},
                   remake);
}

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
  const auto record = is_bfloat16(x) ? record_typed<BFloat16> : record_typed<float>;
  return record(op, x, norm_coefficients(x, tensors, options), tail,
                options.use_batch_statistics && GlobalBatch::active());
}

Epilogue norm_as_epilogue(const Tensor& bias, const BatchNormTensors& t, float epsilon, const NormTail& tail) {
  Epilogue epilogue{empty_like(t.scale), empty_like(t.scale), tail.shortcut, tail.relu};
  for_each(t.scale.device(), t.scale.count(),
           FoldNorm{bias.defined() ? bias.data() : nullptr, t.scale.data(), t.bias.data(), t.mean.data(),
                    t.variance.data(), epilogue.scale.mutable_data(), epilogue.shift.mutable_data(), epsilon});
  return epilogue;
}

}  // namespace dyseg
