#pragma once

#include <functional>
#include <memory>

#include <dyseg/framework/module.h>
#include <dyseg/framework/value.h>
#include <dyseg/ops/optim/divergence_guard.h>
#include <dyseg/ops/optim/schedule.h>
#include <dyseg/ops/optimizer.h>

namespace dyseg {

/// A network in training, with an optimiser and a schedule of its own.
class Trainee {
 public:
  Trainee(std::shared_ptr<Module> network, const Value& optimizer, const Value& schedule, int64_t iterations);

  Module& network() const { return *network_; }
  /// The step's last backward pass through the network, which sums all its gradients over the ranks.
  void finish_backward(const Tensor& loss) const;
  double rate(int64_t step) const { return schedule_->rate(step); }
  /// The step is a live value.
  void update(const std::function<int64_t()>& step, const DivergenceGuard& guard);
  void clear_gradients() const;

  NamedTensors optimizer_state() const { return optimizer_->state(); }
  void load_optimizer_state(NamedTensors state) { optimizer_->load_state(std::move(state), parameters_); }

 private:
  std::shared_ptr<Module> network_;
  NamedTensors parameters_;
  std::shared_ptr<Optimizer> optimizer_;
  std::shared_ptr<Schedule> schedule_;
};

}  // namespace dyseg
