// What a config's `optimizer` says besides the rule itself: which tensors learn how fast, and how gradients are
// clipped.
#pragma once

#include <functional>
#include <memory>

#include <dyseg/framework/module.h>
#include <dyseg/framework/options.h>
#include <dyseg/framework/value.h>
#include <dyseg/ops/optim/all_tensors.h>
#include <dyseg/ops/optim/schedule.h>
#include <dyseg/ops/optimizer.h>

namespace dyseg {

class OptimizerGroups {
 public:
  /// The keys that every optimizer takes.
  static std::vector<Option> declared();

  /// Tensors that share a rate and a decay.
  struct Group {
    NamedTensors parameters;
    std::shared_ptr<Optimizer> optimizer;
    double rate_factor;
  };

  OptimizerGroups(const Value& optimizer, const Module& network);

  const std::vector<Group>& all() const { return groups_; }
  /// Of entries that have no effect.
  const std::vector<std::string>& warnings() const { return warnings_; }
  void clip_gradients() const;

 private:
  void read_clipping(const Value& config, const std::vector<NamedTensors>& by_entry);

  std::vector<Group> groups_;
  std::vector<std::string> warnings_;
  std::vector<NamedTensors> clipped_together_;
  std::function<void(const NamedTensors&)> clip_;
};

/// A network in training, with an optimiser and a schedule of its own.
class Trainee {
 public:
  Trainee(std::shared_ptr<Module> network, const Value& optimizer, const Value& schedule, int64_t iterations);

  Module& network() const { return *network_; }
  const std::vector<std::string>& warnings() const { return groups_.warnings(); }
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
  OptimizerGroups groups_;
  std::shared_ptr<Schedule> schedule_;
  int64_t part_ = 0, parts_ = 1;
};

}  // namespace dyseg
