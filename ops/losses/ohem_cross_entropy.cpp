// Cross-entropy over the pixels that the model finds hardest.
#include <dyseg/framework/backend/order.h>
#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/losses/rare_class_losses.h>
#include <dyseg/ops/support/describing.h>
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

struct WeightedSurprise {
  Targets targets;
  const float* probabilities;
  float* out;
  DYSEG_HD void operator()(int64_t p) const {
    constexpr float kLeast = 1e-37F;
    out[p] = targets.ignored(p) ? -1 : -targets.weight(p) * logf(probabilities[p] < kLeast ? kLeast : probabilities[p]);
  }
};

/// Over all ranks.
struct Totals {
  Totals(const Tensor& labels, const Tensor& class_weights, int64_t classes, int32_t ignore_index) {
    const Targets targets(labels, class_weights, classes, ignore_index);
    const Tensor sums = sum_over_ranks(sum_rows(labels.device(), {labels.count(), 1}, WeightAndCount{targets}));
    weight = sums.elements(0, {});
    counted = sums.elements(1, {});
    pixels = sums.elements(2, {});
  }

  Tensor weight, counted, pixels;
};

/// Those with the `count` largest weighted losses, and any that tie with the last.
Tensor worst_labels(const Logits& logits, const Tensor& labels, int64_t count, const Tensor& class_weights,
                    int32_t ignore_index) {
  const NoGrad no_grad;
  const Tensor probabilities = label_probability(logits.full_size(), labels);
  const Tensor losses = empty_like(probabilities);
  for_each(
      labels.device(), labels.count(),
      WeightedSurprise{
          {labels, class_weights, logits.coarse.size(1), ignore_index}, probabilities.data(), losses.mutable_data()});
  const Tensor bound = sort_rows(losses.view({1, losses.count()})).values.elements(losses.count() - count, {});
  return labels_where(compare(compare(losses, Comparison::Less, bound), Comparison::Equal, 0), labels, ignore_index);
}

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

/// By the formula of PaddleSeg.
Array exact_ohem(const Arrays& in, const Attributes& a) {
  const std::vector<double> probabilities = exactly("label_probability", in).values;
  const std::vector<double>& labels = in[1].values;
  std::vector<double> ease;
  for (size_t p = 0; p < labels.size(); ++p) {
    if (labels[p] != 255) ease.push_back(probabilities[p]);
  }
  std::ranges::sort(ease);
  const int64_t min_kept = a.integer("min_kept");
  const double bound = min_kept < std::ssize(ease) ? std::max(a.number("threshold"), ease[min_kept - 1]) : 2;
  double loss = 0;
  double kept = 0;
  for (size_t p = 0; p < labels.size(); ++p) {
    if (labels[p] == 255 || probabilities[p] >= bound) continue;
    loss -= in[2].values[static_cast<size_t>(labels[p])] * std::log(probabilities[p]);
    ++kept;
  }
  return exact::scalar(loss / (kept + 1e-5 * static_cast<double>(labels.size())));
}

/// By the threshold, by the count, and with too few pixels for either.
void add_cases(OpCases& cases, const Shape& x) {
  const int64_t pixels = x.count() / x[1];
  for (const auto& [threshold, min_kept] : {std::pair<float, int64_t>(0.3F, 1), {0, pixels / 3}, {0, pixels - 1}})
    cases.push_back({{{x}, labels_for(x), {{x[1]}, Drawn::Fixed}}, {{"threshold", threshold}, {"min_kept", min_kept}}});
}

const DescribedOp kOhem({
    .name = "ohem_cross_entropy",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return ohem_cross_entropy({in[0], in[0]}, in[1], {a.real("threshold"), a.integer("min_kept")}, in[2]);
        },
    .cases = [] { return on_maps(add_cases); },
    .reference = exact_ohem,
});

}  // namespace

Tensor ohem_cross_entropy(const Logits& logits, const Tensor& labels, const OhemOptions& options,
                          const Tensor& class_weights, int32_t ignore_index) {
  const Tensor hard = hard_labels(logits, labels, options, ignore_index);
  const Tensor by_weight = cross_entropy(logits, hard, class_weights, ignore_index);
  const Totals totals(hard, class_weights, logits.coarse.size(1), ignore_index);
  return by_weight * (totals.weight / (totals.counted + 1e-5F * totals.pixels));
}

Tensor top_k_cross_entropy(const Logits& logits, const Tensor& labels, const TopKOptions& options,
                           const Tensor& class_weights, int32_t ignore_index) {
  const int64_t count = std::max<int64_t>(static_cast<int64_t>(options.share * static_cast<double>(labels.count())), 1);
  const Tensor worst =
      count == labels.count() ? labels : worst_labels(logits, labels, count, class_weights, ignore_index);
  const Tensor by_weight = cross_entropy(logits, worst, class_weights, ignore_index);
  const Totals totals(worst, class_weights, logits.coarse.size(1), ignore_index);
  const Tensor wanted =
      totals.pixels * static_cast<float>(static_cast<double>(count) / static_cast<double>(labels.count()));
  const Tensor ignored_among_them = relu(wanted - totals.counted);
  return by_weight *
         (totals.weight / ((options.by_weight ? totals.weight : totals.counted) + ignored_among_them + 1e-8F));
}

}  // namespace dyseg
