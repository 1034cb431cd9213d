#pragma once

#include <functional>
#include <memory>

#include <dyseg/engine/train/recipe.h>
#include <dyseg/framework/module.h>
#include <dyseg/framework/value.h>
#include <dyseg/ops/optim/divergence_guard.h>
#include <dyseg/ops/optim/schedule.h>

namespace dyseg {

/// A network in training, with an optimiser and a schedule of its own.
class Trainee {
 public:
  Trainee(std::shared_ptr<Module> network, const Value& optimizer, const Value& schedule, int64_t iterations);

  Module& network() const { return *network_; }
  const std::vector<std::string>& warnings() const { return recipe_.warnings(); }
  /// Says that the next batch is number `part`, from 0, of the `parts` whose mean gradient makes one update.
  void start_part(int64_t part, int64_t parts);
  /// A batch's last backward pass through the network. The last part's sums all gradients over the ranks.
  void finish_backward(const Tensor& loss) const;
  double rate(int64_t step) const { return schedule_->rate(step); }
  /// The step is a live value.
  void update(const std::function<int64_t()>& step, const DivergenceGuard& guard);
  void clear_gradients() const;

  NamedTensors optimizer_state() const;
  void load_optimizer_state(NamedTensors state);

 private:
  std::shared_ptr<Module> network_;
  NamedTensors parameters_;
  UpdateRecipe recipe_;
  std::shared_ptr<Schedule> schedule_;
  int64_t part_ = 0, parts_ = 1;
};

}  // namespace dyseg
