#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

struct Probability {
  const float* logits;
  const int32_t* labels;
  float* out;
  int64_t classes;
  DYSEG_HD void operator()(int64_t p) const {
    const float* z = logits + p * classes;
    const float largest = largest_of(z, classes, 1);
    float total = 0;
    for (int64_t c = 0; c < classes; ++c) total += exp_nonpositive(z[c] - largest);
    out[p] = labels[p] >= 0 && labels[p] < classes ? exp_nonpositive(z[labels[p]] - largest) / total : 0;
  }
};

}  // namespace

Tensor label_probability(const Tensor& logits, const Tensor& labels) {
  const Op op("label_probability", {logits, labels});
  check_feature_map(logits);
  check_label_shape(logits.shape(), labels);
  const Tensor y = empty(labels.shape(), labels.device());
  for_each(y.device(), y.count(), Probability{logits.data(), labels.data<int32_t>(), y.mutable_data(), logits.size(1)});
  return op.record(y);
}

}  // namespace dyseg
