// Hung et al., "Adversarial Learning for Semi-Supervised Semantic Segmentation" (2018).
#include <dyseg/data/datasets/yaml.h>
#include <dyseg/engine/train/method.h>
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// Tells label maps from predictions, pixel by pixel. It never sees the image.
class Discriminator : public Module {
 public:
  static constexpr int64_t kStride = 32;

  /// The authors' has 64 `channels`. The names say whose they are, because checkpoints hold the segmenter's too.
  Discriminator(int64_t classes, int64_t channels) {
    const Conv2dOptions halving{.kernel = 4, .stride = 2, .padding = 1};
    int64_t in = classes;
    for (int i = 0; i < 4; ++i)
      layers_.push_back(&add<Conv2d>(fmt::format("discriminator.conv{}", i + 1), std::exchange(in, channels << i),
                                     channels << i, halving));
    classifier_ = &add<Conv2d>("discriminator.classifier", in, 1, halving);
  }

  /// From class probabilities [N, classes, H, W] to the logit [N, 1, H, W] that they are a label.
  Tensor operator()(const Tensor& probabilities) const {
    Tensor x = probabilities;
    for (const Conv2d* layer : layers_) x = leaky_relu((*layer)(x), 0.2F);
    return resize_like(to_float32((*classifier_)(x)), probabilities, true);
  }

 private:
  std::vector<const Conv2d*> layers_;
  const Conv2d* classifier_;
};

/// A predicted map, outside the segmenter's graph.
struct Prediction {
  Tensor probabilities, counted;
};

/// `given` over `defaults`. Another type starts from that type's own defaults.
Value over_defaults(const Value& given, const char* defaults) {
  Value result = parse_yaml(defaults, given.origin(), LineNumbers::Hidden);
  if (given.is_null()) return result;
  if (!given["type"].is_null() && given["type"].as_text() != result["type"].as_text()) return given;
  for (const Value& value : given.as_map()) result.set(value.key(), value);
  return result;
}

constexpr const char* kOptimizer = "{type: Adam, beta2: 0.99}";
constexpr const char* kSchedule = "{type: PolynomialDecay, learning_rate: 1.0e-4}";

class Adversarial : public Method {
 public:
  explicit Adversarial(const Options& options)
      : options_(options),
        classes_(options.integer("num_classes")),
        ignore_index_(static_cast<int32_t>(options.integer("ignore_index"))),
        semi_start_(options.has("semi_start") ? options.integer("semi_start") : options.integer("iters") / 4),
        discriminator_(std::make_shared<Discriminator>(classes_, options.integer("discriminator_channels"))),
        trainee_(discriminator_, over_defaults(options["optimizer"], kOptimizer),
                 over_defaults(options["lr_scheduler"], kSchedule), options.integer("iters")) {}

  std::vector<Stream> more_streams() const override {
    return {{"unlabeled", Stream::Source::Unlabeled}, {"real", Stream::Source::OnlyLabels}};
  }

  std::vector<Trainee*> own_trainees() override { return {&trainee_}; }

  std::vector<Symptom> symptoms() const override {
    return {{"accepted", 0, 0.001,
             "The discriminator accepts no pixel, so the unlabelled images do nothing. Lower semi_supervised.mask_T, "
             "or the discriminator's learning_rate."},
            {"accepted", 0.999, 1,
             "The discriminator accepts every pixel, so the model trains on its own mistakes too. Raise "
             "semi_supervised.mask_T, or the discriminator's learning_rate."},
            {"loss_d", 0, 0.02,
             "The discriminator wins outright, so it tells the model little. Lower its learning_rate or "
             "discriminator_channels, or raise lambda_adv."}};
  }

  int phase_of(int64_t step) const override {
    return (step >= options_.integer("semi_start_adv") ? kFoolsOnUnlabeled : 0) |
           (step >= semi_start_ ? kSelfTrains : 0);
  }

  Tensor find_gradients(const StepContext& context, Figures& figures) override {
    std::vector<Prediction> predictions;
    discriminator_->set_stop_gradient(true);
    const bool uses_unlabeled = context.phase != 0;
    const Tensor unlabeled = uses_unlabeled ? learn_from_unlabeled(context, predictions, figures) : Tensor();
    const Tensor labeled = learn_from_labeled(context, predictions, figures);
    discriminator_->set_stop_gradient(false);
    teach_discriminator(context, predictions, figures);
    return uses_unlabeled ? labeled + unlabeled : labeled;
  }

 private:
  static constexpr int kFoolsOnUnlabeled = 1;
  static constexpr int kSelfTrains = 2;

  /// Gives the discriminator's logits.
  Tensor judge(const Tensor& probabilities) const {
    if (std::min(probabilities.size(2), probabilities.size(3)) < Discriminator::kStride) {
      options_.all().fail(
          "the discriminator needs crops of at least {0} x {0} pixels, found {1} x {2}. Raise crop_size.",
          Discriminator::kStride, probabilities.size(3), probabilities.size(2));
    }
    return (*discriminator_)(probabilities);
  }

  Tensor judge(const Logits& logits, const Tensor& counted, std::vector<Prediction>& predictions) const {
    const Tensor probabilities = softmax(logits.full_size());
    predictions.push_back({probabilities.detach(), counted});
    return judge(probabilities);
  }

  Tensor learn_from_unlabeled(const StepContext& context, std::vector<Prediction>& predictions,
                              Figures& figures) const {
    const Batch& batch = context.more[0];
    const Logits logits = context.model(batch.images).front();
    const Tensor counted = counted_pixels(batch.labels, ignore_index_);  // All but padding.
    const Tensor scores = judge(logits, counted, predictions);
    Tensor loss = zeros({}, scores.device());
    if ((context.phase & kFoolsOnUnlabeled) != 0) {
      figures.emplace_back("loss_semi_adv", PixelMean().add(softplus(-scores), counted).value());
      loss = figures.back().second * options_.real("lambda_semi_adv");
    }
    if ((context.phase & kSelfTrains) != 0) {
      const Tensor trusted =
          cast(compare(sigmoid(scores.detach()), Comparison::GreaterEqual, options_.real("mask_T")), DType::Float32);
      const Tensor accepted = PixelMean().add(trusted, counted).value();
      const Tensor guesses =
          labels_where(compare(trusted * counted, Comparison::Greater, 0), argmax(logits), ignore_index_);
      const Tensor self_training = cross_entropy(logits, guesses, {}, ignore_index_);
      figures.insert(figures.end(), {{"loss_semi", self_training}, {"accepted", accepted}});
      // As in the authors' code, a batch without an accepted pixel adds nothing at all.
      loss = (loss + self_training * options_.real("lambda_semi")) *
             cast(compare(accepted, Comparison::Greater, 0), DType::Float32);
    }
    loss.backward();
    return loss.detach();
  }

  Tensor learn_from_labeled(const StepContext& context, std::vector<Prediction>& predictions, Figures& figures) const {
    const std::vector<Logits> outputs = context.model(context.labeled.images);
    const Tensor counted = counted_pixels(context.labeled.labels, ignore_index_);
    const Tensor supervised = context.criterion(outputs, context.labeled.labels);
    const Tensor adversarial =
        PixelMean().add(softplus(-judge(outputs.front(), counted, predictions)), counted).value();
    figures.insert(figures.begin(), {{"loss_seg", supervised}, {"loss_adv", adversarial}});
    const Tensor loss = supervised + adversarial * options_.real("lambda_adv");
    context.segmenter.finish_backward(loss);
    return loss.detach();
  }

  void teach_discriminator(const StepContext& context, const std::vector<Prediction>& predictions,
                           Figures& figures) const {
    PixelMean on_predicted;
    PixelMean predicted_score;
    for (const auto& [probabilities, counted] : predictions) {
      const Tensor scores = judge(probabilities);
      on_predicted.add(softplus(scores), counted);
      predicted_score.add(sigmoid(scores.detach()), counted);
    }
    const Tensor predicted_half = 0.5F * on_predicted.value();
    predicted_half.backward();

    const Tensor& labels = context.more[1].labels;
    const Tensor counted = counted_pixels(labels, ignore_index_);
    const bool ignores_a_class = ignore_index_ >= 0 && ignore_index_ < classes_;
    const Tensor scores = judge(ignores_a_class ? one_hot(labels, classes_) * counted : one_hot(labels, classes_));
    const Tensor real_half = 0.5F * PixelMean().add(softplus(-scores), counted).value();
    trainee_.finish_backward(real_half);

    const Tensor loss = predicted_half.detach() + real_half.detach();
    context.guard.watch(loss, context.live_step);
    figures.insert(figures.end(), {{"loss_d", loss},
                                   {"score_real", PixelMean().add(sigmoid(scores.detach()), counted).value()},
                                   {"score_predicted", predicted_score.value()}});
  }

  Options options_;
  int64_t classes_;
  int32_t ignore_index_;
  int64_t semi_start_;
  std::shared_ptr<Discriminator> discriminator_;
  Trainee trainee_;
};

using enum Option::Type;

const Register<Method, Adversarial> kAdversarial(
    "Adversarial", "A discriminator judges the predictions, and picks the pixels for self-training.",
    Method::with_common_options(
        {Option("optimizer", Any, fmt::format("the discriminator's; by default {}", kOptimizer)).optional(),
         Option("lr_scheduler", Any, fmt::format("the discriminator's; by default {}", kSchedule)).optional(),
         Option("discriminator_channels", Integer, "of its first layer").by_default(64).within(1, 1024),
         Option("lambda_adv", Number, "the weight of the adversarial loss on labelled images")
             .by_default(0.01)
             .at_least(0),
         Option("lambda_semi_adv", Number, "its weight on unlabelled images").by_default(0.001).at_least(0),
         Option("lambda_semi", Number, "the weight of self-training").by_default(0.1).at_least(0),
         Option("mask_T", Number, "self-training accepts the pixels that score at least this")
             .by_default(0.2)
             .within(0, 1),
         Option("semi_start", Integer, "iterations before self-training; by default a quarter of iters")
             .optional()
             .at_least(0),
         Option("semi_start_adv", Integer, "iterations before the adversarial loss on unlabelled images")
             .by_default(0.0)
             .at_least(0)}));

}  // namespace
}  // namespace dyseg
