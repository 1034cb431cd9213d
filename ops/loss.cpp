#include <dyseg/framework/registry.h>
#include <dyseg/ops/loss.h>

namespace dyseg {
namespace {

using enum Option::Type;

std::shared_ptr<Loss> build_loss(const Value& config, int64_t num_classes, int64_t ignore_index) {
  if (const Value& own = config["ignore_index"]; !own.is_null() && own.as_integer() != ignore_index) {
    own.fail("the loss ignores {}, but the data set ignores {}. Set train_dataset.ignore_index to match.",
             own.as_integer(), ignore_index);
  }
  Value implied = Value::map();
  implied.set("num_classes", Value::integer(num_classes));
  implied.set("ignore_index", Value::integer(ignore_index));
  return build<Loss>(config, implied);
}

class MixedLoss : public Loss {
 public:
  static constexpr bool kRunsTuned = true;

  explicit MixedLoss(const Options& options) : coefficients_(options.numbers("coef")) {
    for (const Value& config : options["losses"].as_list())
      losses_.push_back(build_loss(config, options.integer("num_classes"), options.integer("ignore_index")));
    if (losses_.empty() || losses_.size() != coefficients_.size())
      options["coef"].fail("{} coefficients for {} losses. Give one for each.", coefficients_.size(), losses_.size());
  }

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    const auto term = [&](size_t i) { return (*losses_[i])(logits, labels) * static_cast<float>(coefficients_[i]); };
    Tensor total = term(0);
    for (size_t i = 1; i < losses_.size(); ++i) total = total + term(i);
    return total;
  }

 private:
  std::vector<double> coefficients_;
  std::vector<std::shared_ptr<Loss>> losses_;
};

const Register<Loss, MixedLoss> kMixed(
    "MixedLoss", "A weighted sum of losses on one output.",
    Loss::with_common_options({Option("losses", Any, "a list of losses"),
                               Option("coef", Numbers, "one coefficient for each").at_least(0)}));

}  // namespace

std::vector<Option> Loss::with_common_options(std::vector<Option> own) {
  own.push_back(Option("ignore_index", Integer, "the label that does not count; a job takes the data set's")
                    .by_default(255)
                    .within(INT32_MIN, INT32_MAX));
  own.push_back(Option("num_classes", Integer, "a job takes the data set's").at_least(1));
  return own;
}

Criterion::Criterion(const Value& config, int64_t outputs, int64_t num_classes, int64_t ignore_index) {
  const Options options("loss",
                        {Option("types", Any, "a list of losses: one, or one per output"),
                         Option("coef", Numbers, "one coefficient per output").at_least(0)},
                        config);
  constexpr const char* kBlendHint =
      " To blend losses on one output, use {type: MixedLoss, losses: [...], coef: [...]}.";
  const std::vector<Value>& types = options["types"].as_list();
  const auto coefficients = options.numbers("coef");
  if (std::ssize(coefficients) != outputs) {
    options["coef"].fail(
        "{} coefficients, but the model has {} outputs. Give one per output. PSPNet's "
        "enable_auxiliary_loss changes their number.{}",
        coefficients.size(), outputs, types.size() > 1 ? kBlendHint : "");
  }
  if (types.size() != 1 && types.size() != coefficients.size()) {
    options["types"].fail("{} losses for {} outputs. Give one for all, or one for each.{}", types.size(), outputs,
                          kBlendHint);
  }
  for (size_t i = 0; i < coefficients.size(); ++i) {
    terms_.push_back(
        {build_loss(types[types.size() == 1 ? 0 : i], num_classes, ignore_index), static_cast<float>(coefficients[i])});
  }
}

Tensor Criterion::operator()(const std::vector<Logits>& outputs, const Tensor& labels) const {
  DYSEG_CHECK(outputs.size() == terms_.size(), "the model gave {} outputs for {} losses", outputs.size(),
              terms_.size());
  Tensor total;
  for (size_t i = 0; i < terms_.size(); ++i) {
    const Tensor term = (*terms_[i].loss)(outputs[i], labels) * terms_[i].coefficient;
    total = total.defined() ? total + term : term;
  }
  return total;
}

}  // namespace dyseg
