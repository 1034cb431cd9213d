// FixMatch (Sohn et al., 2020) for segmentation, with the CutMix and the defaults of UniMatch (Yang et al., 2023).
#include <cmath>

#include <dyseg/data/datasets/yaml.h>
#include <dyseg/engine/train/method.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/at_scope_end.h>
#include <dyseg/ops/labels/counted_pixels.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

constexpr const char* kStrongTransforms =
    "[{type: RandomDistort, brightness_prob: 0.8, contrast_prob: 0.8, saturation_prob: 0.8, hue_prob: 0.8}, "
    "{type: RandomBlur, prob: 0.5}]";

/// Covers 2% to 40% of the plane, unless that is very long.
Box random_window(Size2 plane, RandomStream& random) {
  const double area = random.uniform(0.02, 0.4) * static_cast<double>(plane.area());
  const double aspect = std::exp(random.uniform(-1.2, 1.2));
  const int64_t height = std::min<int64_t>(std::llround(std::sqrt(area * aspect)), plane.height);
  const int64_t width = std::min<int64_t>(std::llround(std::sqrt(area / aspect)), plane.width);
  return {random.integer(0, plane.height - height), random.integer(0, plane.width - width), height, width};
}

/// Without dropout, and without a trace in the batch norms.
Logits predict(SegmentationModel& model, const Tensor& images) {
  const NoGrad no_grad;
  const AtScopeEnd trains_again([&] { model.set_training(true); });
  model.set_training(false);
  return model(images).front();
}

class WeakToStrong : public Method {
 public:
  explicit WeakToStrong(const Options& options)
      : options_(options),
        ignore_index_(static_cast<int32_t>(options.integer("ignore_index"))),
        strong_(options.has("strong_transforms")
                    ? options["strong_transforms"]
                    : parse_yaml(kStrongTransforms, options.all().origin(), LineNumbers::Hidden)) {
    strong_.require_only_recoloring();
  }

  std::vector<Stream> more_streams() const override { return {{"unlabeled", Stream::Source::Unlabeled, strong_}}; }

  std::vector<Symptom> symptoms() const override {
    return {{"accepted", 0, 0.001,
             "No pseudo-label is confident enough, so the unlabelled images do nothing yet. Lower "
             "semi_supervised.threshold, or start from pretrained weights."},
            {"accepted", 0.999, 1,
             "Every pseudo-label is accepted, so the model trains on its own mistakes too. Raise "
             "semi_supervised.threshold."}};
  }

  int phase_of(int64_t step) const override { return step >= options_.integer("semi_start") ? 1 : 0; }

  Tensor find_gradients(const StepContext& context, Figures& figures) override {
    const bool started = context.phase == 1;
    // The labelled batch goes last, so that it weighs most in the running statistics.
    const Tensor unlabeled = started ? learn_from_unlabeled(context, figures) : Tensor();
    const Tensor labeled = context.criterion(context.model(context.labeled.images), context.labeled.labels);
    context.segmenter.finish_backward(labeled);
    figures.emplace(figures.begin(), "loss_seg", labeled);
    return started ? labeled + unlabeled : labeled;
  }

 private:
  Tensor learn_from_unlabeled(const StepContext& context, Figures& figures) const {
    const Batch& batch = context.more[0];
    const auto [pseudo_labels, accepted] = confident_labels(predict(context.model, batch.images), batch.labels);
    const auto patches = [this, count = batch.images.size(0), plane = batch.images.plane(), key = context.live_key] {
      return draw_patches(count, plane, key().derive("patches"));
    };
    const Tensor on_accepted =
        context.criterion(context.model(cut_mix(batch.strong_images, patches)), cut_mix(pseudo_labels, patches));
    figures.insert(figures.end(), {{"loss_semi", on_accepted}, {"accepted", accepted}});
    // By the share, so that the few pixels accepted early on do not weigh as much as a whole batch.
    const Tensor loss = on_accepted * accepted * options_.real("lambda_semi");
    loss.backward();
    return loss.detach();
  }

  /// With their share of the pixels. `padding` has the ignore_index where there is no image.
  std::pair<Tensor, Tensor> confident_labels(const Logits& logits, const Tensor& padding) const {
    const Tensor counted = counted_pixels(padding, ignore_index_);
    const Tensor guesses = argmax(logits);
    const Tensor confidence = label_probability(logits.full_size(), guesses).view(counted.shape()) * counted;
    const Tensor confident = compare(confidence, Comparison::Greater, options_.real("threshold"));
    return {labels_where(confident, guesses, ignore_index_),
            PixelMean().add(cast(confident, DType::Float32), counted).value()};
  }

  /// Neighbours in the batch swap patches, so that with an even batch_size the number of ranks does not matter.
  std::vector<Patch> draw_patches(int64_t count, Size2 plane, RandomKey key) const {
    std::vector<Patch> patches;
    for (int64_t n = 0; n < count; ++n) {
      RandomStream random(key.derive(rank() * count + n));
      const bool mixes = random.chance(options_.number("cutmix_prob"));
      patches.push_back({(n ^ 1) % count, mixes ? random_window(plane, random) : Box{}});
    }
    return patches;
  }

  Options options_;
  int32_t ignore_index_;
  Transforms strong_;
};

using enum Option::Type;

const Register<Method, WeakToStrong> kWeakToStrong(
    "WeakToStrong", "Confident predictions on a plain view are the labels of a recoloured, CutMixed one.",
    Method::with_common_options(
        {Option("threshold", Number, "a prediction is accepted if its probability is higher")
             .by_default(0.95)
             .within(0, 1),
         Option("lambda_semi", Number, "the weight of the loss on unlabelled images").by_default(1).at_least(0),
         Option("semi_start", Integer, "iterations before that loss").by_default(0.0).at_least(0),
         Option("strong_transforms", Any, fmt::format("changes of colour; by default {}", kStrongTransforms))
             .optional(),
         Option("cutmix_prob", Number, "how often an image gets a patch of another").by_default(0.5).within(0, 1)}));

}  // namespace
}  // namespace dyseg
