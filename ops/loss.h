#pragma once

#include <memory>
#include <vector>

#include <dyseg/framework/options.h>
#include <dyseg/ops/logits.h>

namespace dyseg {

class Loss {
 public:
  static constexpr const char* kKind = "loss";

  virtual ~Loss() = default;
  /// `own`, plus the `ignore_index` and `num_classes` that a job fills in.
  static std::vector<Option> with_common_options(std::vector<Option> own);
  /// One number, from logits and labels [N, H, W]. With use_multilabel those are [N, classes, H, W], of 0, 1 or the
  /// ignore_index.
  virtual Tensor operator()(const Logits& logits, const Tensor& labels) = 0;
};

/// A config's `loss` block: the sum of coef[i] * types[i](output i).
class Criterion {
 public:
  Criterion(const Value& config, int64_t outputs, int64_t num_classes, int64_t ignore_index);
  Tensor operator()(const std::vector<Logits>& outputs, const Tensor& labels) const;

 private:
  struct Term {
    std::shared_ptr<Loss> loss;
    float coefficient;
  };
  std::vector<Term> terms_;
};

}  // namespace dyseg
