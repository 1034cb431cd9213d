#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/losses/rare_class_losses.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// By the formula of PaddleSeg.
Array exact_dice(const Arrays& in, const Attributes& a) {
  const Array probabilities = exactly("softmax", {in[0]}, {{"axis", 1}});
  const int64_t classes = in[0].shape[1];
  std::vector<double> overlaps(in[0].shape[0] * classes);
  std::vector<double> areas = overlaps;
  exact::visit(in[0].shape, [&](const Index& i) {
    const auto label = static_cast<int64_t>(in[1].at({0, i[0], i[2], i[3]}));
    if (label == 255) return;
    overlaps[i[0] * classes + i[1]] += label == i[1] ? probabilities.at(i) : 0;
    areas[i[0] * classes + i[1]] += probabilities.at(i) + (label == i[1] ? 1 : 0);
  });
  const double smooth = a.number("smooth");
  double loss = 0;
  for (size_t i = 0; i < areas.size(); ++i)
    loss += in[2].values[i % classes] * (1 - (2 * overlaps[i] + smooth) / (areas[i] + smooth + 1e-8));
  return exact::scalar(loss / static_cast<double>(areas.size()));
}

const DescribedOp kDice({
    .name = "dice_loss",
    .run = [](const Tensors& in, const Attributes& a) { return dice_loss(in[0], in[1], a.real("smooth"), in[2]); },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            // With one class the loss is 0 but for its epsilon, so there is no relative error.
            if (x[1] > 1) cases.push_back({{{x}, labels_for(x), {{x[1]}, Drawn::Fixed}}, {{"smooth", 1}}});
          });
        },
    .reference = exact_dice,
});

}  // namespace

Tensor dice_loss(const Tensor& logits, const Tensor& labels, float smooth, const Tensor& class_weights,
                 int32_t ignore_index) {
  const ContextScope scope({"dice_loss", ""});
  check_feature_map(logits);
  checked_targets(logits.shape(), labels, class_weights, ignore_index);
  const Tensor counted = counted_pixels(labels, ignore_index);
  const Tensor predicted = softmax(to_float32(logits)) * counted;
  const Tensor truth = one_hot(labels, logits.size(1)) * counted;
  const Tensor overlap = sum(predicted * truth, {2, 3});
  const Tensor misses = 1 - (2 * overlap + smooth) / (sum(predicted + truth, {2, 3}) + (smooth + 1e-8F));
  return mean_over_ranks(
      mean(class_weights.defined() ? misses * class_weights.view({1, logits.size(1), 1, 1}) : misses));
}

}  // namespace dyseg
