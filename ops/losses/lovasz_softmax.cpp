#include <dyseg/framework/backend/order.h>
#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/losses/rare_class_losses.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// Sorting these puts a class's worst errors first, and ignored pixels last.
struct NegatedError {
  Targets targets;
  const float* probabilities;
  float* out;
  int64_t pixels;
  DYSEG_HD void operator()(int64_t c, int64_t p) const {
    const float probability = probabilities[p * targets.classes + c];
    out[c * pixels + p] = targets.ignored(p) ? 1 : -(targets.labels[p] == c ? 1 - probability : probability);
  }
};

struct IsOfClass {
  Targets targets;
  const int32_t* origins;
  int32_t* out;
  int64_t pixels;
  DYSEG_HD void operator()(int64_t c, int64_t j) const {
    const int64_t p = origins[c * pixels + j];
    out[c * pixels + j] = !targets.ignored(p) && targets.labels[p] == c ? 1 : 0;
  }
};

/// Each class's share of the mean.
struct Shares {
  const float* chosen;
  const int32_t* hits;
  float* out;
  int64_t classes, pixels;
  DYSEG_HD bool counts(int64_t c) const { return chosen == nullptr ? hits[(c + 1) * pixels - 1] > 0 : chosen[c] != 0; }
  DYSEG_HD void operator()(int64_t c) const {
    float counted = 0;
    for (int64_t k = 0; k < classes; ++k) counted += counts(k) ? 1.0F : 0.0F;
    out[c] = counts(c) ? 1 / counted : 0;
  }
};

/// What the j-th worst error adds to 1 - IoU, in a form without the difference of two nearly equal numbers.
struct Slope {
  Targets targets;
  const int32_t *origins, *hits;
  const float* shares;
  float* out;
  int64_t pixels;
  DYSEG_HD void operator()(int64_t c, int64_t j) const {
    const int64_t p = origins[c * pixels + j];
    const int64_t missed = hits[(c + 1) * pixels - 1] - hits[c * pixels + j];
    const auto either = static_cast<float>(missed + j + 1);
    const float outside = either == 1 ? 1 : static_cast<float>(missed) / (either * (either - 1));
    out[p * targets.classes + c] =
        targets.ignored(p) ? 0 : shares[c] * (targets.labels[p] == c ? -1 / either : outside);
  }
};

/// Where the order of the errors holds, the loss is linear in them. These are its slopes by probability.
Tensor lovasz_slopes(const Tensor& probabilities, const Tensor& labels, const Tensor& chosen, int32_t ignore_index) {
  const Op op("lovasz_slopes", {probabilities, labels, chosen}, {{"ignore_index", ignore_index}});
  const Targets targets(labels, chosen, probabilities.size(1), ignore_index);
  const Device device = labels.device();
  const int64_t pixels = labels.count();
  const Grid grid{targets.classes, pixels};

  Tensor scratch = empty({grid.rows, pixels}, device);
  for_each(device, grid, NegatedError{targets, probabilities.data(), scratch.mutable_data(), pixels});
  const Tensor origins = sort_rows(scratch).origins;
  scratch = empty_like(origins);
  for_each(device, grid, IsOfClass{targets, origins.data<int32_t>(), scratch.mutable_data<int32_t>(), pixels});
  const Tensor hits = scan_rows(scratch);
  const Tensor shares = empty({grid.rows}, device);
  for_each(device, grid.rows,
           Shares{targets.class_weights, hits.data<int32_t>(), shares.mutable_data(), grid.rows, pixels});
  scratch = empty_like(probabilities);
  for_each(
      device, grid,
      Slope{targets, origins.data<int32_t>(), hits.data<int32_t>(), shares.data(), scratch.mutable_data(), pixels});
  return op.record(scratch);
}

/// Of one class, by the formula of the paper.
double exact_class_loss(std::vector<std::pair<double, double>> errors_and_truths, double all) {
  std::ranges::sort(errors_and_truths, std::greater());
  double loss = 0;
  double inside = 0;
  double outside = 0;
  double before = 0;
  for (const auto& [error, truth] : errors_and_truths) {
    inside += truth;
    outside += 1 - truth;
    const double jaccard = 1 - (all - inside) / (all + outside);
    loss += error * (jaccard - std::exchange(before, jaccard));
  }
  return loss;
}

Array exact_lovasz(const Arrays& in, const Attributes& a) {
  const Array probabilities = exactly("softmax", {in[0]}, {{"axis", 1}});
  double loss = 0;
  double classes = 0;
  for (int64_t c = 0; c < in[0].shape[1]; ++c) {
    std::vector<std::pair<double, double>> errors_and_truths;
    double all = 0;
    exact::visit(in[1].shape, [&](const Index& i) {
      if (in[1].at(i) == 255) return;
      const double truth = in[1].at(i) == static_cast<double>(c) ? 1 : 0;
      errors_and_truths.emplace_back(std::abs(truth - probabilities.at({i[1], c, i[2], i[3]})), truth);
      all += truth;
    });
    if (all == 0 && !a.flag("all_classes")) continue;
    loss += exact_class_loss(errors_and_truths, all);
    ++classes;
  }
  return exact::scalar(classes == 0 ? 0 : loss / classes);
}

const DescribedOp kLovasz({
    .name = "lovasz_softmax",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return lovasz_softmax(in[0], in[1],
                                a.flag("all_classes") ? full({in[0].size(1)}, 1, in[0].device()) : Tensor());
        },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            for (const bool all : {false, true}) cases.push_back({{{x}, labels_for(x)}, {{"all_classes", all}}});
          });
        },
    .reference = exact_lovasz,
});

}  // namespace

Tensor lovasz_softmax(const Tensor& logits, const Tensor& labels, const Tensor& chosen, int32_t ignore_index) {
  check_feature_map(logits);
  checked_targets(logits.shape(), labels, chosen, ignore_index);
  const Tensor probabilities = softmax(to_float32(logits));
  const Tensor slopes = lovasz_slopes(probabilities, labels, chosen, ignore_index);
  return mean_over_ranks(sum(slopes * (probabilities - one_hot(labels, logits.size(1)))));
}

// The errors of (z + 1) / 2, taken as the probability of one class, are in the order of the hinge's.
Tensor lovasz_hinge(const Tensor& logits, const Tensor& truth, const Tensor& counted) {
  constexpr int32_t kIgnored = 2;
  const Shape column{1, 1, logits.count(), 1};
  const Tensor labels = cast(kIgnored - (1 + truth) * counted, DType::Int32).view({1, logits.count(), 1});
  const Tensor slopes =
      lovasz_slopes(affine(logits.detach(), 0.5F, 0.5F).view(column), labels, full({1}, 1, logits.device()), kIgnored);
  const Tensor away = affine(truth, -2, 1);
  return mean_over_ranks(sum(relu(1 + logits * away) * (slopes.view(logits.shape()) * away)));
}

}  // namespace dyseg
