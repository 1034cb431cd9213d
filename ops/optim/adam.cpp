#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/ops/optim/update_launch.h>

namespace dyseg {
namespace {

struct AdamUpdate {
  static constexpr int kSlots = 2;
  float gain1, gain2;  // 1 - beta, rounded after the subtraction.
  float epsilon, rate, gradient_decay, shrink;
  DYSEG_HD void operator()(Element& e) const {
    const float g = e.gradient + gradient_decay * e.weight;
    const float m = e.slots[0] + gain1 * (g - e.slots[0]);
    const float v = e.slots[1] + gain2 * (g * g - e.slots[1]);
    e.slots[0] = m;
    e.slots[1] = v;
    e.weight = e.weight * shrink - rate * e.factors[0] * m / (sqrtf(v) * e.factors[1] + epsilon);
  }
};

enum class Decay { InGradient, Decoupled };

class Adam : public Optimizer {
 public:
  Adam(const Options& options, Decay kind)
      : Optimizer({"moment1", "moment2"}),
        beta1_(options.number("beta1")),
        beta2_(options.number("beta2")),
        epsilon_(options.real("epsilon")),
        gradient_decay_(kind == Decay::InGradient ? options.real("weight_decay") : 0),
        decoupled_decay_(kind == Decay::Decoupled ? options.number("weight_decay") : 0) {}

 private:
  /// The bias corrections of the two moments.
  std::array<float, 2> factors(int64_t steps) const override {
    return {static_cast<float>(1 / (1 - std::pow(beta1_, steps))),
            static_cast<float>(1 / std::sqrt(1 - std::pow(beta2_, steps)))};
  }

  void update(const Pieces& pieces) const override {
    update_all(pieces, [this](double rate) {
      return AdamUpdate{.gain1 = static_cast<float>(1 - beta1_),
                        .gain2 = static_cast<float>(1 - beta2_),
                        .epsilon = epsilon_,
                        .rate = static_cast<float>(rate),
                        .gradient_decay = gradient_decay_,
                        .shrink = static_cast<float>(1 - rate * decoupled_decay_)};
    });
  }

  double beta1_, beta2_;
  float epsilon_, gradient_decay_;
  double decoupled_decay_;
};

std::vector<Option> adam_options(double weight_decay) {
  constexpr auto kNumber = Option::Type::Number;
  return {Option("beta1", kNumber, "the memory of the gradient's mean").by_default(0.9).within(0, 0.999999),
          Option("beta2", kNumber, "the memory of its square's mean").by_default(0.999).within(0, 0.999999),
          Option("epsilon", kNumber, "added to the divisor").by_default(1e-8).at_least(1e-30),
          Option("weight_decay", kNumber, "decay of every parameter").by_default(weight_decay).at_least(0)};
}

const Register<Optimizer, Adam> kAdam("Adam", "Adam; decay is added to the gradient.", adam_options(0),
                                      Decay::InGradient);
const Register<Optimizer, Adam> kLowerCase("adam", "The same as Adam.", adam_options(0), Decay::InGradient);
const Register<Optimizer, Adam> kAdamW("AdamW", "Adam with decoupled decay.", adam_options(0.01), Decay::Decoupled);

}  // namespace
}  // namespace dyseg
