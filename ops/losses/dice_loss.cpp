#include <dyseg/ops/labels/counted_pixels.h>
#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/losses/rare_class_losses.h>

namespace dyseg {

Tensor dice_loss(const Tensor& logits, const Tensor& labels, float smooth, const Tensor& class_weights,
                 int32_t ignore_index) {
  const ContextScope scope({"dice_loss", ""});
  check_feature_map(logits);
  checked_targets(logits.shape(), labels, class_weights, ignore_index);
  const Tensor counted = counted_pixels(labels, ignore_index);
  const Tensor predicted = softmax(logits) * counted;
  const Tensor truth = one_hot(labels, logits.size(1)) * counted;
  const Tensor overlap = sum(predicted * truth, {2, 3});
  const Tensor misses = 1 - (2 * overlap + smooth) / (sum(predicted + truth, {2, 3}) + (smooth + 1e-8F));
  return mean_over_ranks(
      mean(class_weights.defined() ? misses * class_weights.view({1, logits.size(1), 1, 1}) : misses));
}

}  // namespace dyseg
