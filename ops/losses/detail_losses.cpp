// The losses that come with PaddleSeg's STDCSeg and FastSCNN.
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

/// Float [N, 1, H, W]: 1 where the Laplacian of the label values is positive, at every pixel or at every second.
/// PaddleSeg weighs three such maps by numbers that it draws and never trains. This is what 0.6, 0.3 and 0.1 give.
Tensor boundaries_of(const Tensor& labels) {
  const Tensor values = cast(labels, DType::Float32).view({labels.size(0), 1, labels.size(1), labels.size(2)});
  const Tensor padded = pad(pad(values, 2, 1, 1), 3, 1, 1);
  const auto at_stride = [&](int64_t stride) {
    const Tensor excess = avg_pool2d(values, {1, stride}) - avg_pool2d(padded, {3, stride});
    return cast(compare(excess, Comparison::Greater, 0.5F / 9), DType::Float32);
  };
  return clamp(at_stride(1) + resize_nearest(at_stride(2), values.plane()), 0, 1);
}

class DetailAggregateLoss : public Loss {
 public:
  static constexpr bool kRunsTuned = true;

  explicit DetailAggregateLoss(const Options& options) : config_(options.all()) {}

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    if (logits.coarse.size(1) != 1 || labels.rank() != 3)
      config_.fail(
          "DetailAggregateLoss is for an output of one channel, as STDCSeg's last, and a class for each pixel");
    const Tensor z = logits.full_size();
    const Tensor truth = boundaries_of(labels);
    const Tensor chance = sigmoid(z);
    const Tensor dice = 1 - (2 * sum(chance * truth, {2, 3}) + 1) / (sum(chance + truth, {2, 3}) + 1);
    return mean_over_ranks(mean(softplus(z) - z * truth) + mean(dice));
  }

 private:
  Value config_;
};

class SemanticConnectivityLoss : public Loss {
 public:
  static constexpr bool kRunsTuned = true;

  explicit SemanticConnectivityLoss(const Options& /*options*/) {}

  Tensor operator()(const Logits& /*logits*/, const Tensor& labels) override {
    if (labels.device() != Device::meta() && !std::exchange(has_explained_, true))
      log_info(
          "SemanticConnectivityLoss gives no gradient in PaddleSeg, so here it counts as 0. Training is the same.");
    return zeros({}, labels.device());
  }

 private:
  bool has_explained_ = false;
};

using enum Option::Type;

const Register<Loss, DetailAggregateLoss> kDetail(
    "DetailAggregateLoss", "Cross-entropy plus Dice against the labels' boundaries, for STDCSeg.",
    Loss::with_common_options({}));

const Register<Loss, SemanticConnectivityLoss> kConnectivity(
    "SemanticConnectivityLoss", "Always 0. PaddleSeg's changes the logged loss, but no weight.",
    Loss::with_common_options({Option("max_pred_num_conn", Integer, "has no effect").optional(),
                               Option("use_argmax", Boolean, "only true").optional().one_of({"true"})}));

}  // namespace
}  // namespace dyseg
