// The output is reduced to one number by a product with random weights. A right gradient lies between that number's
// slopes to the left and to the right, even at a kink, so the check needs no smooth function.
#include <algorithm>
#include <cmath>
#include <limits>

#include <dyseg/framework/gradcheck.h>
#include <dyseg/framework/op.h>
#include <dyseg/framework/random.h>

namespace dyseg {
namespace {

constexpr int64_t kMostElements = 256;
constexpr double kMostRounding = 0.05;  // Of the largest slope. With more, a wrong gradient could pass.

using Function = std::function<Tensor(const std::vector<Tensor>&)>;

struct Slope {
  double value = 0, rounding = 0;
};

class Trial {
 public:
  Trial(const Function& function, const std::vector<Tensor>& inputs, const GradcheckOptions& options)
      : function_(function), options_(options) {
    for (const Tensor& input : inputs) {
      inputs_.push_back(input.defined() ? input.detach().clone() : input);
      if (input.defined() && input.requires_grad()) inputs_.back().set_stop_gradient(false);
    }
    const Tensor output = function(inputs_);
    DYSEG_CHECK(output.requires_grad(),
                "gradcheck: the result has no gradient. An input must require one, and the op must record a backward.");
    const Tensor weights = random_input(output.shape(), ~uint64_t{0}, output.device()).detach();
    output_ = output.to_vector();
    weights_ = weights.to_vector();
    output.backward(weights);
  }

  /// Returns the largest slope.
  double check(size_t input) const {
    const Tensor& x = inputs_[input];
    const std::vector<float> gradient = x.grad().defined() ? x.grad().to_vector() : std::vector<float>(x.count());
    const int64_t count = std::min(x.count(), kMostElements);
    const auto element_of = [&](int64_t k) { return k * (x.count() - 1) / std::max<int64_t>(count - 1, 1); };
    std::vector<std::pair<Slope, Slope>> slopes;
    double largest = 0;
    for (int64_t k = 0; k < count; ++k) {
      slopes.emplace_back(slope(input, element_of(k), -options_.step), slope(input, element_of(k), options_.step));
      largest = std::max({largest, std::abs(slopes[k].first.value), std::abs(slopes[k].second.value)});
    }
    for (int64_t k = 0; k < count; ++k) {
      const auto& [left, right] = slopes[k];
      const double rounding = std::max(left.rounding, right.rounding);
      DYSEG_CHECK(std::isfinite(left.value + right.value),
                  "gradcheck: the result is not finite near input {}, element {}", input, element_of(k));
      DYSEG_CHECK(rounding <= kMostRounding * largest,
                  "gradcheck: rounding hides the slopes of input {}. Use smaller inputs, or a larger step.", input);
      const double allowance = options_.tolerance * largest + rounding;
      const double found = gradient[element_of(k)];
      DYSEG_CHECK(found >= std::min(left.value, right.value) - allowance &&
                      found <= std::max(left.value, right.value) + allowance,
                  "gradcheck: input {} {}, element {}: backward gives {:.5g}, but the slope is {:.5g}", input,
                  x.shape(), element_of(k), found, (left.value + right.value) / 2);
    }
    return largest;
  }

 private:
  Slope slope(size_t input, int64_t element, float step) const {
    constexpr double kRoundingOfResult = 4 * std::numeric_limits<float>::epsilon();
    const NoGrad no_grad;
    std::vector<Tensor> moved = inputs_;
    std::vector<float> values = moved[input].to_vector();
    const double before = values[element];
    const double distance = (values[element] += step) - before;
    moved[input] = from_vector(moved[input].shape(), values, moved[input].device());
    const std::vector<float> output = function_(moved).to_vector();
    Slope result;
    for (size_t i = 0; i < output.size(); ++i) {
      if (output[i] == output_.at(i)) continue;
      result.value += weights_[i] * (static_cast<double>(output[i]) - output_[i]) / distance;
      result.rounding = std::hypot(result.rounding, kRoundingOfResult * weights_[i] * output_[i] / distance);
    }
    return result;
  }

  const Function& function_;
  GradcheckOptions options_;
  std::vector<Tensor> inputs_;
  std::vector<float> output_, weights_;
};

}  // namespace

void gradcheck(const Function& function, const std::vector<Tensor>& inputs, const GradcheckOptions& options) {
  const Trial trial(function, inputs, options);
  double largest = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined() && inputs[i].requires_grad()) largest = std::max(largest, trial.check(i));
  }
  DYSEG_CHECK(largest > 0, "gradcheck: the result does not change with these inputs, so nothing was checked");
}

Tensor random_input(const Shape& shape, uint64_t seed, Device device) {
  const RandomKey key(seed);
  std::vector<float> values(shape.count());
  for (int64_t i = 0; i < shape.count(); ++i) values[i] = key.normal(i);
  Tensor result = from_vector(shape, values, device);
  result.set_stop_gradient(false);
  return result;
}

}  // namespace dyseg
