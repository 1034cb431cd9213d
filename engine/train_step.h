#pragma once

#include <dyseg/data/loader.h>
#include <dyseg/data/pixel_feed.h>
#include <dyseg/engine/model_file.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/optimizer.h>
#include <dyseg/ops/schedule.h>

namespace dyseg {

struct StepResult {
  Tensor loss;  ///< On the device and outside the graph, so that reading it can wait.
  double learning_rate;
};

/// One iteration of supervised training: the part of a run that depends on the method. It never waits for the device.
class SupervisedStep {
 public:
  /// `automatic_weights` stand in for a loss's `weight: auto`.
  SupervisedStep(const Config& config, const Model& model, const Dataset& dataset,
                 const std::vector<double>& automatic_weights);

  NamedTensors state() const { return optimizer_->state(); }
  void load_state(NamedTensors state) { optimizer_->load_state(std::move(state), parameters_); }
  const DivergenceGuard& guard() const { return guard_; }

  /// `step` counts from 0.
  StepResult run(const Batch& batch, int64_t step, RandomKey key);

 private:
  const Model& model_;
  NamedTensors parameters_;
  PixelFeed feed_;
  Criterion criterion_;
  std::shared_ptr<Optimizer> optimizer_;
  std::shared_ptr<Schedule> schedule_;
  DivergenceGuard guard_;
};

/// Of each rank.
int64_t batch_size_of(const Config& config);

}  // namespace dyseg
