#include <dyseg/framework/registry.h>
#include <dyseg/ops/loss.h>

#include "smooth_abs.h"

using namespace dyseg;  // NOLINT(google-build-using-namespace)

namespace {

class CharbonnierLoss : public Loss {
 public:
  explicit CharbonnierLoss(const Options& options)
      : width_(options.real("width")), ignore_index_(options.real("ignore_index")) {}

  Tensor operator()(const Logits& logits, const Tensor& labels) override {
    const Tensor probabilities = softmax(logits.full_size());
    const Tensor distance = smooth_abs(probabilities - one_hot(labels, probabilities.size(1)), width_) - width_;
    const Tensor counted = cast(compare(labels, Comparison::NotEqual, ignore_index_), DType::Float32)
                               .view({labels.size(0), 1, labels.size(1), labels.size(2)});
    // The 1 keeps a batch of ignored pixels from dividing by zero.
    return sum_over_ranks(sum(distance * counted)) / (sum_over_ranks(sum(counted)) + 1);
  }

 private:
  float width_, ignore_index_;
};

const Register<Loss, CharbonnierLoss> kLoss(
    "CharbonnierLoss", "A smooth distance of the probabilities from the label.",
    Loss::with_common_options(
        {Option("width", Option::Type::Number, "of the rounded tip").by_default(0.5).at_least(1e-6)}));

}  // namespace
