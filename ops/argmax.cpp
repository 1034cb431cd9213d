#include <dyseg/framework/launch.h>
#include <dyseg/ops/checks.h>

namespace dyseg {
namespace {

struct LargestChannel {
  const float* in;
  int32_t* out;
  int64_t channels;
  DYSEG_HD void operator()(int64_t p) const {
    const float* values = in + p * channels;
    int32_t best = 0;
    for (int32_t c = 1; c < channels; ++c) best = values[c] > values[best] ? c : best;
    out[p] = best;
  }
};

}  // namespace

Tensor argmax(const Tensor& x) {
  const Op op("argmax", {x});
  check_feature_map(x);
  const Tensor labels = empty({x.size(0), x.size(2), x.size(3)}, x.device(), DType::Int32);
  for_each(x.device(), labels.count(), LargestChannel{x.data(), labels.mutable_data<int32_t>(), x.size(1)});
  return op.record(labels);
}

}  // namespace dyseg
