#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// A pixel's weighted loss and its weight. On the way it leaves log(sum(exp(logits))) for backward.
struct PixelLoss {
  Targets targets;
  const float* logits;
  float* log_totals;
  DYSEG_HD Sums<2> operator()(int64_t p, int64_t /*column*/) const {
    const float* z = logits + p * targets.classes;
    const float largest = largest_of(z, targets.classes, 1);
    float total = 0;
    for (int64_t c = 0; c < targets.classes; ++c) total += exp_nonpositive(z[c] - largest);
    log_totals[p] = largest + logf(total);
    const float weight = targets.weight(p);
    if (targets.ignored(p) || !targets.in_range(p)) return {{weight, weight}};
    return {{weight * (largest - z[targets.labels[p]] + logf(total)), weight}};
  }
};

/// dz = dy * weight * (softmax(z) - one_hot) / sum of weights
struct LogitGradient {
  Targets targets;
  const float *logits, *log_totals, *sums, *dy;
  float* dz;
  DYSEG_HD void operator()(int64_t p) const {
    const float share = sums[1] == 0 ? 0 : *dy * targets.weight(p) / sums[1];
    const int64_t label = targets.labels[p];
    for (int64_t c = 0; c < targets.classes; ++c) {
      const float probability = exp_nonpositive(logits[p * targets.classes + c] - log_totals[p]);
      dz[p * targets.classes + c] = share * (probability - (c == label ? 1.0F : 0.0F));
    }
  }
};

Array exact_cross_entropy(const Arrays& in, const Attributes& a) {
  const Array probabilities = exactly("label_probability", in);
  const double ignored = a.number("ignore_index");
  double loss = 0;
  double counted = 0;
  for (size_t p = 0; p < probabilities.values.size(); ++p) {
    if (in[1].values[p] == ignored) continue;
    const double weight = in[2].value_or(static_cast<int64_t>(in[1].values[p]), 1.0);
    loss -= weight * std::log(probabilities.values[p]);
    counted += weight;
  }
  return exact::scalar(counted == 0 ? 0 : loss / counted);
}

void add_cases(OpCases& cases, const Shape& x) {
  for (const Drawn weights : {Drawn::Absent, Drawn::Fixed})
    cases.push_back({{{x}, labels_for(x), {{x[1]}, weights}}, {{"ignore_index", 255}}});
  cases.push_back({{{x}, {labels_for(x).shape, Drawn::Classes, x[1]}, {{}, Drawn::Absent}}, {{"ignore_index", 0}}});
}

const DescribedOp kCrossEntropy({
    .name = "cross_entropy",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return cross_entropy(in[0], in[1], in[2], static_cast<int32_t>(a.integer("ignore_index")));
        },
    .cases = [] { return on_maps(add_cases); },
    .reference = exact_cross_entropy,
});

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& class_weights, int32_t ignore_index) {
  if (is_bfloat16(logits)) return cross_entropy(to_float32(logits), labels, class_weights, ignore_index);
  const Op op(kCrossEntropy, {logits, labels, class_weights}, {{"ignore_index", ignore_index}});
  check_feature_map(logits);
  const Targets targets = checked_targets(logits.shape(), labels, class_weights, ignore_index);
  const Device device = logits.device();
  const Tensor log_totals = empty(labels.shape(), device);
  const Tensor sums = sum_over_ranks(
      sum_rows(device, {labels.count(), 1}, PixelLoss{targets, logits.data(), log_totals.mutable_data()}));
  const Tensor loss = empty({}, device);
  for_each(device, 1, WeightedMean{sums.data(), loss.mutable_data()});

  return op.record(loss, [logits = save(logits), labels = save(labels), class_weights, ignore_index, log_totals, sums](
                             const Tensor& dy, Grads& grads) {
    Tensor dz = empty_like(logits.get());
    for_each(dy.device(), log_totals.count(),
             LogitGradient{Targets(labels.get(), class_weights, dz.size(1), ignore_index), logits.get().data(),
                           log_totals.data(), sums.data(), dy.data(), dz.mutable_data()});
    grads.add(0, std::move(dz));
  });
}

}  // namespace dyseg
