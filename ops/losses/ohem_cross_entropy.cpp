#include <dyseg/framework/backend/order.h>
#include <dyseg/ops/labels/counted_pixels.h>
#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/losses/rare_class_losses.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

constexpr float kAboveAnyProbability = 2;

struct WeightAndCount {
  Targets targets;
  DYSEG_HD Sums<3> operator()(int64_t p, int64_t /*column*/) const {
    return {{targets.weight(p), targets.ignored(p) ? 0.0F : 1.0F, 1}};
  }
};

Tensor hard_labels(const Logits& logits, const Tensor& labels, const OhemOptions& options, int32_t ignore_index) {
  if (options.min_kept <= 0 || options.min_kept >= labels.count()) return labels;
  const NoGrad no_grad;
  const auto number = [&](float value) { return full({}, value, labels.device()); };
  const Tensor ease = where(compare(labels, Comparison::Equal, static_cast<float>(ignore_index)),
                            number(kAboveAnyProbability), label_probability(logits.full_size(), labels));
  const Tensor sorted = sort_rows(ease.view({1, ease.count()})).values;
  const Tensor last_needed = sorted.elements(options.min_kept - 1, {});
  const Tensor bound =
      where(compare(last_needed, Comparison::Greater, options.threshold), last_needed, number(options.threshold));
  const Tensor too_few = compare(sorted.elements(options.min_kept, {}), Comparison::Equal, kAboveAnyProbability);
  // A NaN is kept, so that divergence shows.
  const Tensor easy = compare(ease, Comparison::GreaterEqual, where(too_few, number(kAboveAnyProbability), bound));
  return labels_where(compare(easy, Comparison::Equal, 0), labels, ignore_index);
}

}  // namespace

Tensor ohem_cross_entropy(const Logits& logits, const Tensor& labels, const OhemOptions& options,
                          const Tensor& class_weights, int32_t ignore_index) {
  const Tensor hard = hard_labels(logits, labels, options, ignore_index);
  const Tensor by_weight = cross_entropy(logits, hard, class_weights, ignore_index);
  const Targets targets(hard, class_weights, logits.coarse.size(1), ignore_index);
  const Tensor sums = sum_over_ranks(sum_rows(hard.device(), {hard.count(), 1}, WeightAndCount{targets}));
  return by_weight * (sums.elements(0, {}) / (sums.elements(1, {}) + 1e-5F * sums.elements(2, {})));
}

}  // namespace dyseg
