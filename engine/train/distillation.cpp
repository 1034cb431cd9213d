// Hinton et al., "Distilling the Knowledge in a Neural Network" (2015), for each pixel. The teacher sees the very crop
// that the student does, as Beyer et al., "Knowledge Distillation: A Good Teacher Is Patient and Consistent" (2022)
// advise.
#include <algorithm>

#include <dyseg/data/datasets/class_table.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/engine/train/method.h>
#include <dyseg/framework/registry.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// A stored model that takes a student's images, and gives logits in the order of the student's classes.
class Teacher {
 public:
  Teacher(const Value& location, const Model& student, const std::optional<Normalization>& fed)
      : model_(opened(location, student.device)) {
    model_.network->set_training(false);
    model_.network->set_frozen(true);
    const int64_t channels = model_.network->in_channels();
    if (channels != student.network->in_channels() || model_.card.range != student.card.range) {
      location.fail("it takes {} bands with the value_range {}, but the data has {} with {}", channels,
                    model_.card.range.to_json(), student.network->in_channels(), student.card.range.to_json());
    }
    if (model_.card.form != student.card.form)
      location.fail("it reads its images with {}, but the data has {}", model_.card.form.to_json(),
                    student.card.form.to_json());
    if (!model_.task->needs_only_largest()) location.fail("it must give one class for each pixel");
    match_classes(location, student);
    match_normalization(location, fed);
  }

  NamedTensors tensors() const { return model_.network->state(); }

  Tensor operator()(const Tensor& images) const {
    const NoGrad no_grad;
    Logits logits = (*model_.network)(gain_.defined() ? images * gain_ + offset_ : images).front();
    if (order_.defined()) logits.coarse = gather(logits.coarse, 1, order_);
    return logits.full_size();
  }

 private:
  static Model opened(const Value& location, Device device) {
    const std::string file = find_teacher_file(location);
    return device == Device::meta() ? Model(card_of_teacher(file), device) : load_model(file, nullptr, device);
  }

  void match_classes(const Value& location, const Model& student) {
    const std::vector<std::string>& own = model_.card.class_names;
    const std::vector<std::string>& wanted = student.card.class_names;
    if (own.size() != wanted.size()) location.fail("it has {} classes, but the data has {}", own.size(), wanted.size());
    const auto disagreement = class_disagreement(own, "the teacher", wanted, "the data");
    if (!disagreement) return;
    if (!std::ranges::is_permutation(own, wanted)) location.fail("{}", *disagreement);
    std::vector<float> order(wanted.size());
    std::ranges::transform(wanted, order.begin(), [&](const std::string& name) {
      return static_cast<float>(std::ranges::find(own, name) - own.begin());
    });
    order_ = cast(from_vector({std::ssize(order)}, order, model_.device), DType::Int32);
  }

  void match_normalization(const Value& location, const std::optional<Normalization>& fed) {
    const int64_t channels = model_.network->in_channels();
    const std::optional<Normalization> own = Transforms(model_.card.transforms).final_normalization(channels);
    if (own == fed) return;
    if (!own || !fed) location.fail("its transforms and train_dataset's must both end in Normalize, or neither");
    std::vector<float> gain(channels);
    std::vector<float> offset(channels);
    for (int64_t c = 0; c < channels; ++c) {
      gain[c] = fed->deviation[c] / own->deviation[c];
      offset[c] = (fed->mean[c] - own->mean[c]) / own->deviation[c];
    }
    gain_ = from_vector({1, channels, 1, 1}, gain, model_.device);
    offset_ = from_vector({1, channels, 1, 1}, offset, model_.device);
  }

  Model model_;
  Tensor gain_, offset_, order_;  // Undefined where the two agree.
};

class Distillation : public Method {
 public:
  explicit Distillation(const Options& options)
      : options_(options),
        has_unlabeled_(options.has("unlabeled_dataset")),
        on_labeled_(options.has("on_labeled") ? options.boolean("on_labeled") : !has_unlabeled_) {
    if (!on_labeled_ && !has_unlabeled_)
      options["on_labeled"].fail("without unlabeled_dataset, the teacher would see nothing");
  }

  void prepare(const Model& segmenter, const std::optional<Normalization>& fed) override {
    teacher_ = std::make_unique<Teacher>(options_["teacher"], segmenter, fed);
  }
  NamedTensors fixed_tensors() const override { return teacher_->tensors(); }
  std::vector<Stream> more_streams() const override {
    return std::vector<Stream>(has_unlabeled_ ? 1 : 0, {"unlabeled", Stream::Source::Unlabeled});
  }

  Tensor find_gradients(const StepContext& context, Figures& figures) override {
    const float weight = options_.real("lambda_teacher");
    // The labelled batch goes last, so that it weighs most in the running statistics.
    Tensor on_unlabeled;
    if (has_unlabeled_) {
      const Batch& batch = context.more[0];
      const Tensor taught = (*teacher_)(batch.images);
      const Tensor difference = divergence(taught, context.model(batch.images).front(), batch.labels);
      figures.emplace_back("loss_semi", difference);
      on_unlabeled = difference * weight;
      on_unlabeled.backward();
    }
    const Batch& batch = context.labeled;
    const Tensor taught = on_labeled_ ? (*teacher_)(batch.images) : Tensor();
    const std::vector<Logits> outputs = context.model(batch.images);
    const Tensor by_labels = context.criterion(outputs, batch.labels);
    figures.emplace(figures.begin(), "loss_seg", by_labels);
    Tensor loss = by_labels * options_.real("lambda_seg");
    if (on_labeled_)
      loss = loss +
             figures.emplace_back("loss_teacher", divergence(taught, outputs.front(), batch.labels)).second * weight;
    context.segmenter.finish_backward(loss);
    return has_unlabeled_ ? loss.detach() + on_unlabeled.detach() : loss;
  }

 private:
  /// Kullback and Leibler's, over the pixels that are not ignored. An unlabelled crop ignores only its padding.
  Tensor divergence(const Tensor& teacher, const Logits& student, const Tensor& labels) const {
    const float temperature = options_.real("temperature");
    const auto log_chances = [&](const Tensor& logits) {
      return log_softmax(temperature == 1 ? logits : logits / temperature);
    };
    const Tensor target = log_chances(teacher);
    const Tensor by_pixel = sum(exp(target) * (target - log_chances(student.full_size())), {1});
    const Tensor counted = counted_pixels(labels, static_cast<int32_t>(options_.integer("ignore_index")));
    return PixelMean().add(by_pixel, counted).value() * (temperature * temperature);
  }

  Options options_;
  bool has_unlabeled_, on_labeled_;
  std::unique_ptr<Teacher> teacher_;
};

std::vector<Option> declared() {
  using enum Option::Type;
  std::vector<Option> all = Method::with_common_options(
      {Option("teacher", Text, "a model that dyseg stored: its file, its folder or its run's"),
       Option("temperature", Number, "divides both models' logits").by_default(1).within(0.01, 100),
       Option("lambda_seg", Number, "the weight of the loss against the labels").by_default(1).at_least(0),
       Option("lambda_teacher", Number, "the weight of the loss against the teacher").by_default(1).at_least(0),
       Option("on_labeled", Boolean, "the teacher sees the labelled images; by default only if there are no others")
           .optional()});
  std::ranges::find(all, "unlabeled_dataset", &Option::name)->optional();
  return all;
}

const Register<Method, Distillation> kDistillation("Distillation",
                                                   "The model also learns to give what a stored one gives.",
                                                   declared());

}  // namespace
}  // namespace dyseg
