// The labels of a cross-entropy, and how much each counts.
#pragma once

#include <cmath>

#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/checks.h>

namespace dyseg {

struct Targets {
  Targets(const Tensor& label_map, const Tensor& weights, int64_t class_count, int32_t ignored_label)
      : labels(label_map.data<int32_t>()),
        class_weights(weights.defined() ? weights.data() : nullptr),
        classes(class_count),
        ignore_index(ignored_label) {}

  DYSEG_HD bool ignored(int64_t p) const { return labels[p] == ignore_index; }
  DYSEG_HD bool in_range(int64_t p) const { return labels[p] >= 0 && labels[p] < classes; }
  DYSEG_HD float weight(int64_t p) const { return weight_of(labels[p]); }
  DYSEG_HD float weight_of(int32_t label) const {
    if (label == ignore_index) return 0;
    if (label < 0 || label >= classes) return NAN;
    return class_weights == nullptr ? 1 : class_weights[label];
  }

  const int32_t* labels;
  const float* class_weights;  // Null for all ones.
  int64_t classes;
  int32_t ignore_index;
};

inline void check_label_shape(const Shape& logits, const Tensor& labels) {
  if (labels.rank() == 4) {
    throw InputError(
        "this loss takes one class for each pixel. With use_multilabel, take BCELoss, FocalLoss or LovaszHingeLoss.");
  }
  const Shape expected{logits[0], logits[2], logits[3]};
  DYSEG_CHECK(labels.shape() == expected, "logits {} need labels {}, got {}", logits, expected, labels.shape());
}

/// Checks them against logits of the shape `logits`. The values are checked only on the CPU: a GPU is not waited for.
inline Targets checked_targets(const Shape& logits, const Tensor& labels, const Tensor& class_weights,
                               int32_t ignore_index) {
  check_label_shape(logits, labels);
  if (class_weights.defined()) check_channel_vector("class_weights", class_weights, logits[1]);
  const Targets targets(labels, class_weights, logits[1], ignore_index);
  const int64_t pixels = labels.device() == Device::cpu() ? labels.count() : 0;
  for (int64_t p = 0; p < pixels; ++p) {
    DYSEG_CHECK(targets.in_range(p) || targets.ignored(p),
                "label {} (image {}, row {}, column {}) is neither a class from 0 to {} nor ignore_index {}",
                targets.labels[p], p / logits[3] / logits[2], p / logits[3] % logits[2], p % logits[3],
                targets.classes - 1, ignore_index);
  }
  return targets;
}

/// From [the sum of weighted losses, the sum of weights].
struct WeightedMean {
  const float* sums;
  float* loss;
  DYSEG_HD void operator()(int64_t /*i*/) const { *loss = sums[1] == 0 ? 0 : sums[0] / sums[1]; }
};

}  // namespace dyseg
