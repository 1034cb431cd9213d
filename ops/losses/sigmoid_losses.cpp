// Losses that ask of each class, apart from the others, whether a pixel has it. So classes may overlap.
#include <dyseg/framework/registry.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/losses/rare_class_losses.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

using enum Option::Type;

/// Ones and zeros, in the shape of the logits.
struct Answers {
  Answers(const Tensor& labels, int64_t classes, int32_t ignore_index) : are_given(labels.rank() == 4) {
    if (are_given) {
      counted = cast(compare(labels, Comparison::NotEqual, static_cast<float>(ignore_index)), DType::Float32);
      truth = cast(compare(labels, Comparison::Equal, 1), DType::Float32) * counted;
      return;
    }
    counted = counted_pixels(labels, ignore_index) * full({1, classes, 1, 1}, 1, labels.device());
    truth = one_hot(labels, classes) * counted;
  }

  /// Positive where the logits are wrong.
  Tensor against(const Tensor& logits) const { return logits * affine(truth, -2, 1); }
  Tensor mean_of(const Tensor& terms) const { return PixelMean().add(terms, counted).value(); }

  bool are_given;  ///< For each class, and not made from class ids.
  Tensor truth, counted;
};

class SigmoidLoss : public Loss {
 public:
  static constexpr bool kRunsTuned = true;

  Tensor operator()(const Logits& logits, const Tensor& labels) final {
    return of(logits.full_size(), {labels, logits.coarse.size(1), ignore_index_});
  }

 protected:
  explicit SigmoidLoss(const Options& options) : ignore_index_(static_cast<int32_t>(options.integer("ignore_index"))) {}

 private:
  virtual Tensor of(const Tensor& logits, const Answers& answers) const = 0;

  int32_t ignore_index_;
};

bool is_dynamic(const Value& weight) { return weight.kind() == Value::Kind::Scalar && weight.as_text() == "dynamic"; }

class BceLoss : public SigmoidLoss {
 public:
  explicit BceLoss(const Options& options)
      : SigmoidLoss(options), balances_(options.has("weight")), balances_positives_(is_dynamic(options["pos_weight"])) {
    if (options.boolean("edge_label")) options["edge_label"].fail("dyseg makes no edge labels. Set it to false.");
    if (!balances_positives_)
      positive_ =
          static_cast<float>(Option("pos_weight", Number, "").at_least(0).resolve(options["pos_weight"]).as_number());
  }

 private:
  Tensor of(const Tensor& logits, const Answers& answers) const override {
    const Tensor twice_positive_share = 2 * answers.mean_of(answers.truth);
    Tensor on_positive = answers.truth * positive_;
    Tensor on_negative = 1 - answers.truth;
    if (balances_positives_) on_positive = on_positive * (2 - twice_positive_share);
    if (balances_) {
      on_positive = on_positive * (2 - twice_positive_share);
      on_negative = on_negative * twice_positive_share;
    }
    return answers.mean_of(softplus(answers.against(logits)) * (on_positive + on_negative));
  }

  bool balances_, balances_positives_;
  float positive_ = 1;
};

class FocalLoss : public SigmoidLoss {
 public:
  explicit FocalLoss(const Options& options)
      : SigmoidLoss(options), alpha_(options.real("alpha")), gamma_(options.real("gamma")) {}

 private:
  Tensor of(const Tensor& logits, const Answers& answers) const override {
    const Tensor wrong = answers.against(logits);
    const Tensor focus = exp(softplus(-wrong) * -gamma_);  // The wrong answer's probability, to the power gamma.
    return answers.mean_of(softplus(wrong) * focus * affine(answers.truth, 2 * alpha_ - 1, 1 - alpha_));
  }

  float alpha_, gamma_;
};

class LovaszHingeLoss : public SigmoidLoss {
 public:
  explicit LovaszHingeLoss(const Options& options) : SigmoidLoss(options) {}

 private:
  Tensor of(const Tensor& logits, const Answers& answers) const override {
    if (answers.are_given || logits.size(1) != 2) return lovasz_hinge(logits, answers.truth, answers.counted);
    const auto second = [](const Tensor& x) { return slice(x, 1, 1, 1); };
    return lovasz_hinge(second(logits) - slice(logits, 1, 0, 1), second(answers.truth), second(answers.counted));
  }
};

const Register<Loss, BceLoss> kBce(
    "BCELoss", "Sigmoid cross-entropy for each class, averaged over classes and counted pixels.",
    Loss::with_common_options(
        {Option("weight", Text, "weighs yes and no, each by twice the other's share of the batch")
             .optional()
             .one_of({"dynamic"}),
         Option("pos_weight", Any, "of yes: a number, or dynamic for twice the share of no").by_default(1),
         Option("edge_label", Boolean, "only false works").by_default(false)}));
const Register<Loss, FocalLoss> kFocal(
    "FocalLoss", "BCELoss in which the answers that are already right count less.",
    Loss::with_common_options(
        {Option("alpha", Number, "the weight of yes; that of no is one less this").by_default(0.25).within(0, 1),
         Option("gamma", Number, "the power of the wrong answer's probability").by_default(2).at_least(0)}));
const Register<Loss, LovaszHingeLoss> kLovaszHinge(
    "LovaszHingeLoss", "A convex stand-in for one less the IoU of the second of two classes, or of all classes as one.",
    Loss::with_common_options({}));

}  // namespace
}  // namespace dyseg
