// y = (x - mean) / sqrt(variance + epsilon) * scale + bias
#include <cmath>
#include <mutex>

#include <dyseg/framework/backend.h>
#include <dyseg/framework/launch.h>
#include <dyseg/framework/log.h>
#include <dyseg/ops/checks.h>

namespace dyseg {
namespace {

/// Rows of `out`: the mean, 1 / sqrt(variance + epsilon), and that times the scale.
struct Coefficients {
  const float *mean, *variance, *scale;
  float* out;
  float epsilon;
  int64_t channels;
  DYSEG_HD void operator()(int64_t c) const {
    const float inverse_deviation = 1 / sqrtf(variance[c] + epsilon);
    out[c] = mean[c];
    out[channels + c] = inverse_deviation;
    out[2 * channels + c] = inverse_deviation * scale[c];
  }
};

struct Normalize {
  const float *x, *coefficients, *bias;
  float* y;
  int64_t channels;
  DYSEG_HD void operator()(int64_t p, int64_t c) const {
    y[p * channels + c] = (x[p * channels + c] - coefficients[c]) * coefficients[2 * channels + c] + bias[c];
  }
};

struct InputGradient {
  const float *dy, *coefficients;
  float* dx;
  int64_t channels;
  DYSEG_HD void operator()(int64_t p, int64_t c) const {
    dx[p * channels + c] = dy[p * channels + c] * coefficients[2 * channels + c];
  }
};

struct ScaleGradientTerm {
  const float *x, *dy, *coefficients;
  int64_t channels;
  DYSEG_HD Sums<1> operator()(int64_t p, int64_t c) const {
    return {{dy[p * channels + c] * (x[p * channels + c] - coefficients[c]) * coefficients[channels + c]}};
  }
};

// The libraries' backward assumes batch statistics, so this case has its own kernels.
Tensor with_running_statistics(const Op& op, const Tensor& x, const BatchNormTensors& t, float epsilon) {
  const int64_t channels = x.size(1);
  const Tensor coefficients = empty({3, channels}, x.device());
  for_each(
      x.device(), channels,
      Coefficients{t.mean.data(), t.variance.data(), t.scale.data(), coefficients.mutable_data(), epsilon, channels});
  const Tensor y = empty_like(x);
  for_each(x.device(), pixels_and_channels(x),
           Normalize{x.data(), coefficients.data(), t.bias.data(), y.mutable_data(), channels});

  return op.record(
      y, [coefficients, channels, x = save_if(t.scale.requires_grad(), x)](const Tensor& dy, Grads& grads) {
        const Grid grid = pixels_and_channels(dy);
        if (grads.needs(0)) {
          Tensor dx = empty_like(dy);
          for_each(dy.device(), grid, InputGradient{dy.data(), coefficients.data(), dx.mutable_data(), channels});
          grads.add(0, std::move(dx));
        }
        if (grads.needs(1)) {
          const ScaleGradientTerm term{x.get().data(), dy.data(), coefficients.data(), channels};
          grads.add(1, sum_rows(dy.device(), grid, term).view({channels}));
        }
        if (grads.needs(2)) grads.add(2, sum(dy, {0, 2, 3}).view({channels}));
      });
}

Tensor with_batch_statistics(const Op& op, const Tensor& x, const BatchNormTensors& t,
                             const BatchNormOptions& options) {
  const Tensor statistics = empty({2, x.size(1)}, x.device());
  const Tensor y = empty_like(x);
  backend(x.device())
      .batch_norm_forward({x, t.scale, statistics, options.epsilon}, t.bias, {t.mean, t.variance, options.momentum}, y);

  return op.record(y, [x = save(x), scale = save(t.scale), statistics, options](const Tensor& dy, Grads& grads) {
    Tensor dx = empty_like(dy);
    const Tensor dscale = empty_like(scale.get());
    const Tensor dbias = empty_like(dscale);
    backend(dy.device())
        .batch_norm_backward({x.get(), scale.get(), statistics, options.epsilon}, dy, dx, dscale, dbias);
    grads.add(0, std::move(dx));
    grads.add(1, dscale);
    grads.add(2, dbias);
  });
}

void note_single_value() {
  static std::once_flag once;
  std::call_once(once, [] {
    log_info("{} sees one value per channel, so it normalises with its running statistics. A batch of 2 avoids that.",
             Context::current().describe());
  });
}

}  // namespace

Tensor batch_norm(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options) {
  const Op op("batch_norm", {x, tensors.scale, tensors.bias, tensors.mean, tensors.variance},
              {{"use_batch_statistics", options.use_batch_statistics}, {"epsilon", options.epsilon}});
  check_feature_map(x);
  check_channel_vector("scale", tensors.scale, x.size(1));
  check_channel_vector("bias", tensors.bias, x.size(1));
  check_channel_vector("mean", tensors.mean, x.size(1));
  check_channel_vector("variance", tensors.variance, x.size(1));
  if (options.use_batch_statistics) {
    if (x.count() > x.size(1)) return with_batch_statistics(op, x, tensors, options);
    note_single_value();
  }
  return with_running_statistics(op, x, tensors, options.epsilon);
}

}  // namespace dyseg
