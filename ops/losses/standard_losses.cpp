// The losses on a softmax over the classes that a config can name.
#include <dyseg/framework/registry.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/losses/rare_class_losses.h>

namespace dyseg {
namespace {

using enum Option::Type;

/// A loss with, or without, one number for each class.
class LossByClass : public Loss {
 public:
  static constexpr bool kRunsTuned = true;

 protected:
  LossByClass(const Options& options, const std::vector<double>& numbers)
      : ignore_index_(static_cast<int32_t>(options.integer("ignore_index"))),
        numbers_(numbers.begin(), numbers.end()) {}

  int32_t ignore_index() const { return ignore_index_; }
  /// Undefined if there are none.
  const Tensor& by_class(Device device) {
    if (!numbers_.empty() && !(on_device_.defined() && on_device_.device() == device))
      on_device_ = from_vector({std::ssize(numbers_)}, numbers_, device);
    return on_device_;
  }

 private:
  int32_t ignore_index_;
  std::vector<float> numbers_;
  Tensor on_device_;
};

Option weight_option() {
  return Option("weight", Numbers, "one for each class; a job also takes auto, or {class name: weight}")
      .optional()
      .at_least(0);
}

std::vector<double> weights_of(const Options& options) {
  if (!options.has("weight")) return {};
  auto weights = options.numbers("weight");
  if (std::ssize(weights) != options.integer("num_classes"))
    options["weight"].fail("{} weights for {} classes. Give one per class.", weights.size(),
                           options.integer("num_classes"));
  return weights;
}

class CrossEntropyLoss : public LossByClass {
 public:
  explicit CrossEntropyLoss(const Options& options)
      : LossByClass(options, weights_of(options)),
        options_{options.number("top_k_percent_pixels"), options.boolean("avg_non_ignore")} {}

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    if (options_.share < 1 || !options_.by_weight)
      return top_k_cross_entropy(logits, labels, options_, by_class(labels.device()), ignore_index());
    return cross_entropy(logits, labels, by_class(labels.device()), ignore_index());
  }

 private:
  TopKOptions options_;
};

class OhemCrossEntropyLoss : public LossByClass {
 public:
  explicit OhemCrossEntropyLoss(const Options& options)
      : LossByClass(options, weights_of(options)), options_{options.real("thresh"), options.integer("min_kept")} {}

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    return ohem_cross_entropy(logits, labels, options_, by_class(labels.device()), ignore_index());
  }

 private:
  OhemOptions options_;
};

class DiceLoss : public LossByClass {
 public:
  explicit DiceLoss(const Options& options)
      : LossByClass(options, weights_of(options)), smooth_(options.real("smooth")) {}

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    return dice_loss(logits.full_size(), labels, smooth_, by_class(labels.device()), ignore_index());
  }

 private:
  float smooth_;
};

class LovaszSoftmaxLoss : public LossByClass {
 public:
  explicit LovaszSoftmaxLoss(const Options& options)
      : LossByClass(options, chosen(options["classes"], options.integer("num_classes"))) {}

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    return lovasz_softmax(logits.full_size(), labels, by_class(labels.device()), ignore_index());
  }

 private:
  static std::vector<double> chosen(const Value& classes, int64_t count) {
    if (classes.kind() != Value::Kind::List) {
      if (classes.as_text() != "present" && classes.as_text() != "all")
        classes.fail("must be present, all or a list of classes, found '{}'", classes.as_text());
      return std::vector<double>(classes.as_text() == "all" ? count : 0, 1);
    }
    if (classes.as_list().empty()) classes.fail("the list is empty. Name a class, or use present.");
    std::vector<double> marks(count);
    for (const Value& id : classes.as_list()) {
      if (id.as_integer() < 0 || id.as_integer() >= count)
        id.fail("the classes are 0 to {}, not {}", count - 1, id.as_integer());
      marks[id.as_integer()] = 1;
    }
    return marks;
  }
};

const Register<Loss, CrossEntropyLoss> kCrossEntropy(
    "CrossEntropyLoss", "Softmax cross-entropy, divided by the summed weights of the counted pixels.",
    Loss::with_common_options(
        {weight_option(),
         Option("top_k_percent_pixels", Number,
                "the share of a device's pixels that count, those with the largest loss")
             .by_default(1)
             .within(0, 1),
         Option("avg_non_ignore", Boolean, "if false, divide by the count of pixels, the ignored ones too")
             .by_default(true),
         Option("data_format", Text, "has no effect: dyseg chooses the layout").optional().one_of({"NCHW", "NHWC"})}));
const Register<Loss, OhemCrossEntropyLoss> kOhem(
    "OhemCrossEntropyLoss", "Cross-entropy over the pixels that the model finds hard.",
    Loss::with_common_options(
        {Option("thresh", Number, "a pixel is hard if its label's probability is lower").by_default(0.7).within(0, 1),
         Option("min_kept", Integer, "thresh rises until about this many pixels of a device's batch are hard")
             .by_default(10000)
             .at_least(0),
         weight_option()}));
const Register<Loss, DiceLoss> kDice(
    "DiceLoss", "One less the Dice score, averaged over images and classes.",
    Loss::with_common_options({Option("smooth", Number, "added above and below the fraction").by_default(1).at_least(0),
                               weight_option()}));
const Register<Loss, LovaszSoftmaxLoss> kLovasz(
    "LovaszSoftmaxLoss", "A convex stand-in for one less the mIoU of a device's batch.",
    Loss::with_common_options({Option("classes", Any, "present, all, or a list of class ids").by_default("present")}));

}  // namespace
}  // namespace dyseg
