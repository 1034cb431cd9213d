#include <dyseg/framework/registry.h>
#include <dyseg/ops/loss.h>

namespace dyseg {
namespace {

using enum Option::Type;

class CrossEntropyLoss : public Loss {
 public:
  explicit CrossEntropyLoss(const Options& options)
      : ignore_index_(static_cast<int32_t>(options.integer("ignore_index"))) {
    if (!options.has("weight")) return;
    const auto weights = options.numbers("weight");
    if (options.has("num_classes") && std::ssize(weights) != options.integer("num_classes")) {
      options["weight"].fail("{} weights for {} classes. Give one per class.", weights.size(),
                             options.integer("num_classes"));
    }
    class_weights_ = from_vector({std::ssize(weights)}, std::vector<float>(weights.begin(), weights.end()));
  }

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    if (class_weights_.defined() && !(on_device_.defined() && on_device_.device() == labels.device())) {
      on_device_ = class_weights_.to(labels.device());
    }
    return cross_entropy(logits, labels, on_device_, ignore_index_);
  }

 private:
  int32_t ignore_index_;
  Tensor class_weights_, on_device_;
};

const Register<Loss, CrossEntropyLoss> kCrossEntropy(
    "CrossEntropyLoss", "Softmax cross-entropy, divided by the summed weights of the counted pixels.",
    {Option("weight", Numbers, "one weight per class").optional().at_least(0),
     Option("ignore_index", Integer, "the label that does not count; a job takes the data set's")
         .by_default(255)
         .within(INT32_MIN, INT32_MAX),
     Option("num_classes", Integer, "a job takes the data set's").optional().at_least(1)});

}  // namespace

Criterion::Criterion(const Value& config, int64_t outputs, int64_t num_classes, int64_t ignore_index) {
  const Options options("loss",
                        {Option("types", Any, "a list of losses: one, or one per output"),
                         Option("coef", Numbers, "one coefficient per output").at_least(0)},
                        config);
  const std::vector<Value>& types = options["types"].as_list();
  const auto coefficients = options.numbers("coef");
  if (std::ssize(coefficients) != outputs) {
    options["coef"].fail(
        "{} coefficients, but the model has {} outputs. Give one per output, or change "
        "model.enable_auxiliary_loss.",
        coefficients.size(), outputs);
  }
  if (types.size() != 1 && types.size() != coefficients.size()) {
    options["types"].fail("{} losses for {} outputs. Give one for all, or one for each.", types.size(), outputs);
  }
  Value implied = Value::map();
  implied.set("num_classes", Value::integer(num_classes));
  implied.set("ignore_index", Value::integer(ignore_index));
  for (size_t i = 0; i < coefficients.size(); ++i) {
    const Value& type = types[types.size() == 1 ? 0 : i];
    if (const Value& own = type["ignore_index"]; !own.is_null() && own.as_integer() != ignore_index) {
      own.fail("the loss ignores {}, but the data set ignores {}. Set train_dataset.ignore_index to match.",
               own.as_integer(), ignore_index);
    }
    terms_.push_back({build<Loss>(type, implied), static_cast<float>(coefficients[i])});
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
