#include <dyseg/engine/train/trainee.h>
#include <dyseg/framework/graph/gradient_sum.h>
#include <dyseg/framework/registry.h>

namespace dyseg {

Trainee::Trainee(std::shared_ptr<Module> network, const Value& optimizer, const Value& schedule, int64_t iterations)
    : network_(std::move(network)), parameters_(network_->parameters()), optimizer_(build<Optimizer>(optimizer)) {
  Value implied = Value::map();
  implied.set("iters", Value::integer(iterations));
  schedule_ = build<Schedule>(schedule, implied);
}

void Trainee::finish_backward(const Tensor& loss) const { backward_over_ranks(loss, parameters_); }

void Trainee::update(const std::function<int64_t()>& step, const DivergenceGuard& guard) {
  optimizer_->step_at(
      parameters_, [this, step] { return rate(step()); }, &guard);
}

void Trainee::clear_gradients() const {
  for (const auto& [name, parameter] : parameters_) parameter.clear_grad();
}

}  // namespace dyseg
