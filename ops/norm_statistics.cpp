#include <dyseg/framework/backend.h>
#include <dyseg/framework/launch.h>
#include <dyseg/framework/ranks.h>
#include <dyseg/ops/norm_statistics.h>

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
  const T *x, *origin;
  int64_t channels;
  DYSEG_HD Sums<2> operator()(int64_t p, int64_t c) const {
    const float offset = static_cast<float>(x[p * channels + c]) - static_cast<float>(origin[c]);
    return {{offset, offset * offset}};
  }
};

/// Of one channel on one rank.
struct Summary {
  float count, mean, variance;
};

/// Fills this rank's row and zeroes the others, so that a sum over the ranks gathers them.
template <class T>
struct Summarize {
  const float* sums;
  const T* origin;
  Summary* summaries;
  float count;
  int64_t channels, own_rank;
  DYSEG_HD void operator()(int64_t rank, int64_t c) const {
    const float offset = sums[c] / count;
    const float spread = sums[channels + c] / count - offset * offset;
    const Summary own{count, static_cast<float>(origin[c]) + offset, spread < 0 ? 0 : spread};
    summaries[rank * channels + c] = rank == own_rank ? own : Summary{};
  }
};

struct FromSummaries {
  Tabulate tabulate;
  const Summary* summaries;
  float *running_mean, *running_variance;
  int64_t ranks;
  float momentum;
  DYSEG_HD void operator()(int64_t c) const {
    Summary all = summaries[c];
    for (int64_t rank = 1; rank < ranks; ++rank) {
      const Summary next = summaries[rank * tabulate.channels + c];
      const float share = next.count / (all.count + next.count);
      const float gap = next.mean - all.mean;
      all = {all.count + next.count, all.mean + share * gap,
             (1 - share) * (all.variance + share * gap * gap) + share * next.variance};
    }
    tabulate(c, all.mean, all.variance, 1 / all.count);
    running_mean[c] = momentum * running_mean[c] + (1 - momentum) * all.mean;
    running_variance[c] =
        momentum * running_variance[c] + (1 - momentum) * all.variance * (all.count / (all.count - 1));
  }
};

/// [ranks, C] of Summary.
template <class T>
Tensor summaries_of(const Tensor& x) {
  const bool global = GlobalBatch::active();
  const Grid grid = pixels_and_channels(x);
  // The middle of the first image: zero padding makes a corner untypical.
  const T* origin = x.data<T>() + (x.size(2) / 2 * x.size(3) + x.size(3) / 2) * grid.columns;
  const Tensor sums = sum_rows(x.device(), grid, Moments<T>{x.data<T>(), origin, grid.columns});
  Tensor summaries = empty({global ? rank_count() : 1, grid.columns, sizeof(Summary) / sizeof(float)}, x.device());
  for_each(x.device(), {summaries.size(0), grid.columns},
           Summarize<T>{sums.data(), origin, static_cast<Summary*>(summaries.mutable_raw()),
                        static_cast<float>(grid.rows), grid.columns, global ? rank() : 0});
  if (global) backend(x.device()).sum_over_ranks(summaries.mutable_data(), summaries.count(), false);
  return summaries;
}

}  // namespace

Tensor norm_coefficients(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options) {
  const int64_t channels = x.size(1);
  Tensor table = empty({Coefficients::kRows, channels}, x.device());
  const Tabulate tabulate{tensors.scale.data(), tensors.bias.data(), table.mutable_data(), options.epsilon, channels};
  if (!options.use_batch_statistics) {
    for_each(x.device(), channels, FromRunningStatistics{tabulate, tensors.mean.data(), tensors.variance.data()});
    return table;
  }
  const Tensor summaries = is_bfloat16(x) ? summaries_of<BFloat16>(x) : summaries_of<float>(x);
  for_each(x.device(), channels,
           FromSummaries{tabulate, static_cast<const Summary*>(summaries.raw()), tensors.mean.mutable_data(),
                         tensors.variance.mutable_data(), summaries.size(0), options.momentum});
  return table;
}

}  // namespace dyseg
