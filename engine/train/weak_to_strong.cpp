// FixMatch (Sohn et al., 2020) for segmentation, with the CutMix and the defaults of UniMatch (Yang et al., 2023).
// The teacher, the second view and the channel dropout are those of UniMatch V2 (Yang et al., 2025).
#include <cmath>

#include <dyseg/data/datasets/yaml.h>
#include <dyseg/engine/train/method.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/replay/live_values.h>
#include <dyseg/framework/scopes.h>
#include <dyseg/models/model.h>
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
Logits predict(const StepContext& context, const Model* teacher, const Tensor& images) {
  const NoGrad no_grad;
  if (teacher != nullptr) return (*teacher->network)(images).front();
  const AtScopeEnd trains_again([&] { context.model.set_training(true); });
  context.model.set_training(false);
  return context.model(images).front();
}

/// [N, C, 1, 1]. Each channel counts twice in one view and not in the other. Of each two neighbours in the global
/// batch, one keeps all its channels in both.
Tensor channel_factors(const Tensor& features, int64_t view, const std::function<RandomKey()>& live_key) {
  const Shape shape{features.size(0), features.size(1), 1, 1};
  return live_tensor(shape, features.device(), DType::Float32, [=](void* to) {
    const RandomKey key = live_key().derive("channels");
    for (int64_t n = 0; n < shape[0]; ++n) {
      const int64_t sample = rank() * shape[0] + n;
      const bool is_spared = (key.uniform(sample / 2) < 0.5F) == (sample % 2 == 0);
      const RandomKey own = key.derive(sample);
      for (int64_t c = 0; c < shape[1]; ++c) {
        const float factor = (own.uniform(c) < 0.5F) == (view == 0) ? 2.0F : 0.0F;
        static_cast<float*>(to)[n * shape[1] + c] = is_spared ? 1 : factor;
      }
    }
  });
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
    if (options.boolean("channel_dropout") && views() != 2)
      options["channel_dropout"].fail("two views share out the channels, so this needs strong_views: 2");
  }

  std::vector<Stream> more_streams() const override {
    std::vector<Stream> streams(views(), {"unlabeled", Stream::Source::Unlabeled, strong_});
    streams.back().strong_view = views() - 1;
    return streams;
  }

  std::optional<double> teacher_decay() const override {
    return options_.has("teacher_decay") ? std::optional(options_.number("teacher_decay")) : std::nullopt;
  }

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
    const Tensor weighted = labeled * options_.real("lambda_seg");
    context.segmenter.finish_backward(weighted);
    figures.emplace(figures.begin(), "loss_seg", labeled);
    return started ? weighted + unlabeled : weighted;
  }

 private:
  int64_t views() const { return options_.integer("strong_views"); }

  Tensor learn_from_unlabeled(const StepContext& context, Figures& figures) const {
    const Batch& weak = context.more[0];  // Its labels have the ignore_index where there is no image.
    const Tensor pseudo_labels =
        confident_labels(predict(context, teacher_decay() ? average() : nullptr, weak.images), weak.labels);
    const Tensor accepted = share_of(pseudo_labels, weak.labels);
    Tensor total;
    for (int64_t view = 0; view < views(); ++view) {
      const auto patches = [this, view, count = weak.images.size(0), plane = weak.images.plane(),
                            key = context.live_key] {
        return draw_patches(count, plane, key().derive(view == 0 ? "patches" : "other patches"));
      };
      const Tensor labels = cut_mix(pseudo_labels, patches);
      const Tensor on_accepted =
          context.criterion(run_on_view(context, cut_mix(context.more[view].strong_images, patches), view), labels);
      figures.emplace_back(view == 0 ? "loss_semi" : "loss_semi_2", on_accepted);
      // By the share, so that the few pixels accepted early on do not weigh as much as a whole batch. Two views each
      // count their own, after mixing.
      const Tensor share = views() == 1 ? accepted : share_of(labels, cut_mix(weak.labels, patches));
      const Tensor loss = on_accepted * share * (options_.real("lambda_semi") / static_cast<float>(views()));
      loss.backward();
      total = view == 0 ? loss.detach() : total + loss.detach();
    }
    figures.emplace_back("accepted", accepted);
    return total;
  }

  std::vector<Logits> run_on_view(const StepContext& context, const Tensor& images, int64_t view) const {
    if (!options_.boolean("channel_dropout")) return context.model(images);
    auto* model = dynamic_cast<ModelOnBackbone*>(&context.model);
    if (model == nullptr)
      options_["channel_dropout"].fail("it acts between a backbone and its head, and this model has none");
    const AtScopeEnd ends([&] { model->filter_features(nullptr); });
    model->filter_features([&](const Tensor& features) {
      return features * cast(channel_factors(features, view, context.live_key), features.dtype());
    });
    return (*model)(images);
  }

  Tensor confident_labels(const Logits& logits, const Tensor& padding) const {
    const Tensor counted = counted_pixels(padding, ignore_index_);
    const Tensor guesses = argmax(logits);
    const Tensor confidence = label_probability(logits.full_size(), guesses).view(counted.shape()) * counted;
    return labels_where(compare(confidence, Comparison::Greater, options_.real("threshold")), guesses, ignore_index_);
  }

  /// Of the pixels that are no padding, those that have a label.
  Tensor share_of(const Tensor& labels, const Tensor& padding) const {
    return PixelMean().add(counted_pixels(labels, ignore_index_), counted_pixels(padding, ignore_index_)).value();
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
         Option("cutmix_prob", Number, "how often an image gets a patch of another").by_default(0.5).within(0, 1),
         Option("lambda_seg", Number, "the weight of the loss on labelled images").by_default(1).at_least(0),
         Option("teacher_decay", Number,
                "the labels come from a moving average of the model, which keeps this share a step")
             .optional()
             .within(0, 1),
         Option("strong_views", Integer, "of each unlabelled image; their losses are averaged")
             .by_default(1)
             .within(1, 2),
         Option("channel_dropout", Boolean, "two views get complementary halves of the backbone's channels")
             .by_default(false)}));

}  // namespace
}  // namespace dyseg
