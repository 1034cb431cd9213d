#include <dyseg/framework/registry.h>
#include <dyseg/ops/optim/update_launch.h>

namespace dyseg {
namespace {

struct PlainUpdate {
  static constexpr int kSlots = 0;
  float rate, decay;
  DYSEG_HD void operator()(Element& e) const { e.weight -= rate * (e.gradient + decay * e.weight); }
};

struct MomentumUpdate {
  static constexpr int kSlots = 1;
  float rate, decay, momentum;
  bool nesterov;
  DYSEG_HD void operator()(Element& e) const {
    const float decayed = e.gradient + decay * e.weight;
    const float velocity = momentum * e.slots[0] + decayed;
    e.slots[0] = velocity;
    e.weight -= rate * (nesterov ? decayed + momentum * velocity : velocity);
  }
};

class Sgd : public Optimizer {
 public:
  explicit Sgd(const Options& options)
      : Optimizer(std::vector<std::string>(options.real("momentum") == 0 ? 0 : 1, "velocity")),
        momentum_(options.real("momentum")),
        decay_(options.real("weight_decay")),
        nesterov_(options.boolean("use_nesterov")) {}

 private:
  void update(const Pieces& pieces) const override {
    if (momentum_ == 0)
      return update_all(pieces, [this](double rate) { return PlainUpdate{static_cast<float>(rate), decay_}; });
    update_all(pieces, [this](double rate) {
      return MomentumUpdate{static_cast<float>(rate), decay_, momentum_, nesterov_};
    });
  }

  float momentum_, decay_;
  bool nesterov_;
};

std::vector<Option> sgd_options(double momentum) {
  return {Option("momentum", Option::Type::Number, "the share of the velocity that is kept")
              .by_default(momentum)
              .within(0, 1),
          Option("use_nesterov", Option::Type::Boolean, "look ahead along the velocity").by_default(false),
          Option("weight_decay", Option::Type::Number, "L2 decay of every parameter").by_default(0.0).at_least(0)};
}

const Register<Optimizer, Sgd> kLowerCase("sgd", "Gradient descent with momentum.", sgd_options(0.9));
const Register<Optimizer, Sgd> kMomentum("Momentum", "The same as sgd.", sgd_options(0.9));
const Register<Optimizer, Sgd> kUpperCase("SGD", "Gradient descent; with momentum only if that is given.",
                                          sgd_options(0));

}  // namespace
}  // namespace dyseg
