#include <dyseg/framework/kernel_math.h>
#include <dyseg/framework/launch.h>
#include <dyseg/ops/checks.h>

namespace dyseg {
namespace {

struct Targets {
  const int32_t* labels;
  const float* class_weights;  // Null for all ones.
  int64_t classes;
  int32_t ignore_index;

  DYSEG_HD bool ignored(int64_t p) const { return labels[p] == ignore_index; }
  DYSEG_HD bool in_range(int64_t p) const { return labels[p] >= 0 && labels[p] < classes; }
  DYSEG_HD float weight(int64_t p) const {
    if (ignored(p)) return 0;
    if (!in_range(p)) return NAN;
    return class_weights == nullptr ? 1 : class_weights[labels[p]];
  }
};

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

struct WeightedMean {
  const float* sums;
  float* loss;
  DYSEG_HD void operator()(int64_t /*i*/) const { *loss = sums[1] == 0 ? 0 : sums[0] / sums[1]; }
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

Targets targets_of(const Tensor& labels, const Tensor& class_weights, int64_t classes, int32_t ignore_index) {
  return {labels.data<int32_t>(), class_weights.defined() ? class_weights.data() : nullptr, classes, ignore_index};
}

void check_labels_on_host(const Tensor& labels, const Targets& targets) {
  const Size2 plane = labels.plane();
  const int64_t pixels = labels.count();
  for (int64_t p = 0; p < pixels; ++p) {
    DYSEG_CHECK(targets.ignored(p) || targets.in_range(p),
                "label {} (image {}, row {}, column {}) is neither a class from 0 to {} nor ignore_index {}",
                targets.labels[p], p / plane.width / plane.height, p / plane.width % plane.height, p % plane.width,
                targets.classes - 1, targets.ignore_index);
  }
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& class_weights, int32_t ignore_index) {
  const Op op("cross_entropy", {logits, labels, class_weights}, {{"ignore_index", ignore_index}});
  check_feature_map(logits);
  const Shape label_shape{logits.size(0), logits.size(2), logits.size(3)};
  DYSEG_CHECK(labels.shape() == label_shape, "logits {} need labels {}, got {}", logits.shape(), label_shape,
              labels.shape());
  const int64_t classes = logits.size(1);
  if (class_weights.defined()) check_channel_vector("class_weights", class_weights, classes);
  const Targets targets = targets_of(labels, class_weights, classes, ignore_index);
  const Device device = logits.device();
  if (device == Device::cpu()) check_labels_on_host(labels, targets);

  const Tensor log_totals = empty(label_shape, device);
  const Tensor sums =
      sum_rows(device, {labels.count(), 1}, PixelLoss{targets, logits.data(), log_totals.mutable_data()});
  const Tensor loss = empty({}, device);
  for_each(device, 1, WeightedMean{sums.data(), loss.mutable_data()});

  return op.record(loss, [logits = save(logits), labels = save(labels), class_weights, ignore_index, log_totals, sums](
                             const Tensor& dy, Grads& grads) {
    Tensor dz = empty_like(logits.get());
    for_each(dy.device(), log_totals.count(),
             LogitGradient{targets_of(labels.get(), class_weights, dz.size(1), ignore_index), logits.get().data(),
                           log_totals.data(), sums.data(), dy.data(), dz.mutable_data()});
    grads.add(0, std::move(dz));
  });
}

}  // namespace dyseg
