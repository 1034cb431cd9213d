#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/support/describing.h>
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

Array exact_probability(const Arrays& in, const Attributes& /*a*/) {
  const Array probabilities = exactly("softmax", {in[0]}, {{"axis", 1}});
  return exact::generate(in[1].shape, [&](const Index& i) {
    const auto label = static_cast<int64_t>(in[1].at(i));
    return label < in[0].shape[1] ? probabilities.at({i[1], label, i[2], i[3]}) : 0;
  });
}

const DescribedOp kLabelProbability({
    .name = "label_probability",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return label_probability(to_float32(in[0]), in[1]); },
    .cases = [] { return on_maps([](OpCases& cases, const Shape& x) {
                    cases.push_back({{{x}, labels_for(x)}});
                  }); },
    .reference = exact_probability,
    .has_gradient = false,
});

}  // namespace

Tensor label_probability(const Tensor& logits, const Tensor& labels) {
  const Op op(kLabelProbability, {logits, labels});
  check_feature_map(logits);
  check_label_shape(logits.shape(), labels);
  const Tensor y = empty(labels.shape(), labels.device());
  for_each(y.device(), y.count(), Probability{logits.data(), labels.data<int32_t>(), y.mutable_data(), logits.size(1)});
  return op.record(y);
}

}  // namespace dyseg
