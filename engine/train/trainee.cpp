#include <dyseg/engine/train/trainee.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/registry.h>
#include <dyseg/ops/optim/all_tensors.h>

namespace dyseg {

Trainee::Trainee(std::shared_ptr<Module> network, const Value& optimizer, const Value& schedule, int64_t iterations)
    : network_(std::move(network)), parameters_(network_->parameters()), groups_(optimizer, *network_) {
  Value implied = Value::map();
  implied.set("iters", Value::integer(iterations));
  schedule_ = build<Schedule>(schedule, implied);
}

void Trainee::start_part(int64_t part, int64_t parts) {
  part_ = part;
  parts_ = parts;
}

void Trainee::finish_backward(const Tensor& loss) const {
  if (part_ + 1 < parts_) return loss.backward();
  backward_over_ranks(loss, parameters_);
}

void Trainee::update(const std::function<int64_t()>& step, const DivergenceGuard& guard) {
  if (parts_ > 1) scale_gradients(parameters_, 1 / static_cast<float>(parts_));
  groups_.clip_gradients();
  for (const OptimizerGroups::Group& group : groups_.all()) {
    const auto own_rate = [this, step, factor = group.rate_factor] { return rate(step()) * factor; };
    group.optimizer->step_at(group.parameters, own_rate, &guard);
  }
}

NamedTensors Trainee::optimizer_state() const {
  NamedTensors state;
  for (const OptimizerGroups::Group& group : groups_.all()) state.merge(group.optimizer->state());
  return state;
}

// The last group gets what no other takes, and so names what none can use.
void Trainee::load_optimizer_state(NamedTensors state) {
  for (const OptimizerGroups::Group& group : groups_.all()) {
    NamedTensors own;
    for (auto entry = state.begin(); entry != state.end();) {
      const std::string parameter = entry->first.substr(0, entry->first.rfind('.'));
      const auto taken = entry++;
      if (&group == &groups_.all().back() || group.parameters.contains(parameter)) own.insert(state.extract(taken));
    }
    group.optimizer->load_state(std::move(own), group.parameters);
  }
}

void Trainee::clear_gradients() const {
  for (const auto& [name, parameter] : parameters_) parameter.clear_grad();
}

}  // namespace dyseg
