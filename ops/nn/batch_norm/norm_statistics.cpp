#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/nn/batch_norm/fused_norm.h>

namespace dyseg {
namespace {

struct Tabulate {
  const float *scale, *bias;
  float* table;
  float epsilon;
  int64_t channels;
  DYSEG_HD void operator()(int64_t c, float mean, float variance, float share) const {
    const float inverse_deviation = 1 / sqrtf(variance + epsilon);
    table[Coefficients::kMean * channels + c] = mean;
    table[Coefficients::kInverseDeviation * channels + c] = inverse_deviation;
    table[Coefficients::kGain * channels + c] = inverse_deviation * scale[c];
    table[Coefficients::kBias * channels + c] = bias[c];
    table[Coefficients::kShare * channels + c] = share;
  }
};

struct FromRunningStatistics {
  Tabulate tabulate;
  const float *mean, *variance;
  DYSEG_HD void operator()(int64_t c) const { tabulate(c, mean[c], variance[c], 0); }
};

/// Moments about one of the values, so that a large mean does not cancel the variance's digits.
template <class T>
struct Moments {
  using JoinsRows = std::true_type;
  const T *x, *origin;
  int64_t channels;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c, centre = load_channels<W>(origin, c, channels)](int64_t p) {
      const Packet<W> values = load<W>(x + p * channels + c);
      const Packet<W> offset = by_lane<W>([&](int lane) { return values[lane] - centre[lane]; });
      return PacketTerms<2, W>{{offset, by_lane<W>([&](int lane) { return offset[lane] * offset[lane]; })}};
    };
  }
};

/// Of one channel on one rank.
struct Summary {
  float count, mean, variance;
};

struct FromBatchStatistics {
  Tabulate tabulate;
  float *running_mean, *running_variance;
  float momentum;
  DYSEG_HD void operator()(int64_t c, Summary all) const {
    tabulate(c, all.mean, all.variance, 1 / all.count);
    running_mean[c] = momentum * running_mean[c] + (1 - momentum) * all.mean;
    running_variance[c] =
        momentum * running_variance[c] + (1 - momentum) * all.variance * (all.count / (all.count - 1));
  }
};

/// A single rank is done at once. Among several, each fills its own row and zeroes the others, so that a sum over the
/// ranks gathers them.
struct Summarize {
  FromBatchStatistics finish;
  FloatsIn x;
  int64_t origin;
  float count;
  Summary* summaries;
  int64_t ranks, own_rank;
  DYSEG_HD void operator()(int64_t c, const Sums<2>& sums) const {
    const float offset = sums.value[0] / count;
    const float spread = sums.value[1] / count - offset * offset;
    const Summary own{count, x.at<1>(origin + c)[0] + offset, spread < 0 ? 0 : spread};
    if (summaries == nullptr) return finish(c, own);
    for (int64_t rank = 0; rank < ranks; ++rank)
      summaries[rank * finish.tabulate.channels + c] = rank == own_rank ? own : Summary{};
  }
};

struct JoinSummaries {
  FromBatchStatistics finish;
  const Summary* summaries;
  int64_t ranks;
  DYSEG_HD void operator()(int64_t c) const {
    Summary all = summaries[c];
    for (int64_t rank = 1; rank < ranks; ++rank) {
      const Summary next = summaries[rank * finish.tabulate.channels + c];
      const float share = next.count / (all.count + next.count);
      const float gap = next.mean - all.mean;
      all = {all.count + next.count, all.mean + share * gap,
             (1 - share) * (all.variance + share * gap * gap) + share * next.variance};
    }
    finish(c, all);
  }
};

void use_batch_statistics(const Tensor& x, const FromBatchStatistics& finish) {
  const Device device = x.device();
  const Grid grid = pixels_and_channels(x);
  const Tensor gathered =
      GlobalBatch::active() ? empty({rank_count(), grid.columns, sizeof(Summary) / sizeof(float)}, device) : Tensor();
  auto* summaries = gathered.defined() ? static_cast<Summary*>(gathered.mutable_raw()) : nullptr;
  // The middle of the first image: zero padding makes a corner untypical.
  const int64_t origin = (x.size(2) / 2 * x.size(3) + x.size(3) / 2) * grid.columns;
  const Summarize summarize{finish,    FloatsIn(x),  origin, static_cast<float>(grid.rows),
                            summaries, rank_count(), rank()};
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    sum_packets<widest<T>()>(device, grid, Moments<T>{x.data<T>(), x.data<T>() + origin, grid.columns}, summarize);
  });
  if (!gathered.defined()) return;
  backend(device).sum_over_ranks(gathered.mutable_data(), gathered.count(), false);
  for_each(device, grid.columns, JoinSummaries{finish, summaries, rank_count()});
}

}  // namespace

Tensor norm_coefficients(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options) {
  const int64_t channels = x.size(1);
  Tensor table = empty({Coefficients::kRows, channels}, x.device());
  const Tabulate tabulate{tensors.scale.data(), tensors.bias.data(), table.mutable_data(), options.epsilon, channels};
  if (options.use_batch_statistics) {
    use_batch_statistics(x, {tabulate, tensors.mean.mutable_data(), tensors.variance.mutable_data(), options.momentum});
  } else {
    for_each(x.device(), channels, FromRunningStatistics{tabulate, tensors.mean.data(), tensors.variance.data()});
  }
  return table;
}

}  // namespace dyseg
