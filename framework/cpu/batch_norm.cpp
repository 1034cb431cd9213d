// Batch norm through oneDNN. The saved statistics are the mean and the biased variance.
#include <tuple>

#include <dyseg/framework/cpu/backend.h>
#include <dyseg/framework/cpu/onednn.h>
#include <dyseg/framework/support/lru_cache.h>

namespace dyseg::cpu {
namespace {

void run(const BatchNormTraining& norm, bool backward, Arguments arguments) {
  using Key = std::tuple<int64_t, int64_t, Size2, float, bool, int>;
  static LruCache<Key, Plan> plans(kPlanCacheSize);
  const Layout data = layout_of(norm.x.shape());
  const Layout vector = layout_of(norm.scale.shape());
  const Key key{norm.x.size(0), norm.x.size(1), norm.x.plane(), norm.epsilon, backward, thread_count()};
  const auto plan = plans.get(key, [&] {
    return backward ? Plan(describe_batch_norm_backward(data, norm.epsilon))
                    : Plan(describe_batch_norm(data, norm.epsilon));
  });
  arguments.insert({{DNNL_ARG_SRC, wrap(data, norm.x.data())},
                    {DNNL_ARG_SCALE, wrap(vector, norm.scale.data())},
                    {DNNL_ARG_MEAN, wrap(vector, norm.statistics.data())},
                    {DNNL_ARG_VARIANCE, wrap(vector, norm.statistics.data() + norm.scale.count())}});
  plan->run(std::move(arguments));
}

dnnl::memory input(const Tensor& tensor) { return wrap(layout_of(tensor.shape()), tensor.data()); }
dnnl::memory output(const Tensor& tensor) { return wrap(layout_of(tensor.shape()), tensor.mutable_data()); }

}  // namespace

void CpuBackend::batch_norm_forward(const BatchNormTraining& norm, const Tensor& bias, const RunningStatistics& running,
                                    const Tensor& y) {
  guarded([&] { run(norm, false, {{DNNL_ARG_SHIFT, input(bias)}, {DNNL_ARG_DST, output(y)}}); });

  const int64_t channels = norm.x.size(1);
  const double values = static_cast<double>(norm.x.count()) / static_cast<double>(channels);
  const auto unbias = static_cast<float>(values / (values - 1));
  const float* batch = norm.statistics.data();
  float* mean = running.mean.mutable_data();
  float* variance = running.variance.mutable_data();
  for (int64_t c = 0; c < channels; ++c) {
    mean[c] = running.momentum * mean[c] + (1 - running.momentum) * batch[c];
    variance[c] = running.momentum * variance[c] + (1 - running.momentum) * unbias * batch[channels + c];
  }
}

void CpuBackend::batch_norm_backward(const BatchNormTraining& norm, const Tensor& dy, const Tensor& dx,
                                     const Tensor& dscale, const Tensor& dbias) {
  guarded([&] {
    Arguments arguments{{DNNL_ARG_DIFF_DST, input(dy)},
                        {DNNL_ARG_DIFF_SRC, output(dx)},
                        {DNNL_ARG_DIFF_SCALE, output(dscale)},
                        {DNNL_ARG_DIFF_SHIFT, output(dbias)}};
    if (kNormBackwardTakesShift) arguments.emplace(DNNL_ARG_SHIFT, input(norm.scale));
    run(norm, true, std::move(arguments));
  });
}

}  // namespace dyseg::cpu
