#pragma once

#include <memory>
#include <optional>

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
  double reader_seconds;
};

/// One iteration of supervised training: the part of a run that depends on the method.
class SupervisedStep {
 public:
  /// Checks the whole config, but reads no image yet.
  SupervisedStep(const Config& config, const Model& model);

  int64_t batch_size() const { return batch_size_; }
  int64_t dataset_size() const { return dataset_->size(); }
  NamedTensors state() const { return optimizer_->state(); }
  void load_state(const NamedTensors& state) { optimizer_->load_state(state, parameters_); }

  /// Starts loading. Steps count from 0, and run() then takes `begin` up to `end` in order.
  void start(int64_t begin, int64_t end, RandomKey key, int workers);
  StepResult run(int64_t step);

 private:
  const Model& model_;
  NamedTensors parameters_;
  int64_t batch_size_;
  std::shared_ptr<const Dataset> dataset_;
  PixelFeed feed_;
  Criterion criterion_;
  std::shared_ptr<Optimizer> optimizer_;
  std::shared_ptr<Schedule> schedule_;
  RandomKey layer_key_{0};
  std::optional<Loader> loader_;
};

}  // namespace dyseg
