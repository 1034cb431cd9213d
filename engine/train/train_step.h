#pragma once

#include <dyseg/data/loading/loader.h>
#include <dyseg/engine/train/data_check.h>
#include <dyseg/engine/train/freezing.h>
#include <dyseg/engine/train/method.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/replay/replay.h>
#include <dyseg/ops/optim/all_tensors.h>

namespace dyseg {

struct StepResult {
  Tensor loss;  ///< On the device and outside the graph, so that reading it can wait.
  double learning_rate;
  Figures figures;
};

/// One iteration of training, by the config's method. It never waits for the device.
class TrainStep {
 public:
  /// `automatic_weights` stand in for a loss's `weight: auto`.
  TrainStep(const Config& config, const Model& model, const DatasetFacts& facts, const Transforms& transforms,
            const std::vector<double>& automatic_weights);
  TrainStep(const Config& config, const Model& model, const Dataset& dataset,
            const std::vector<double>& automatic_weights)
      : TrainStep(config, model, dataset.facts(), dataset.transforms(), automatic_weights) {}

  /// The labelled one first.
  std::vector<Stream> streams() const;
  std::vector<Symptom> symptoms() const { return method_->symptoms(); }
  /// The segmenter, and the method's own.
  std::vector<Module*> networks() const;
  const DivergenceGuard& guard() const { return guard_; }
  Method& method() const { return *method_; }
  /// What the config does that one might not expect.
  void log_remarks();

  /// Gives all networks their first values.
  void initialize(RandomKey key) const;
  /// All that a run needs besides the segmenter's weights.
  NamedTensors state() const;
  void load_state(NamedTensors state);

  void recompute(Recompute::Choice choice) { recomputed_ = choice; }
  /// Of the latest step's ops that could run again in backward.
  const std::vector<int64_t>& op_costs() const { return op_costs_; }

  /// Takes a batch of each stream. `step` counts from 0.
  StepResult run(const std::vector<Batch>& batches, int64_t step, RandomKey key);
  /// Frees what a GPU holds for replaying the step, to make room for other work.
  void release_caches() { replay_.release(); }

 private:
  /// The segmenter's first.
  std::vector<Trainee*> trainees();
  /// Takes the tensors of all batches in a row, and gives the loss and then the figures.
  Tensors work_on(const Tensors& batches);
  /// The same for one of the parts of each batch. It leaves the gradients.
  Tensors work_on_part(const Tensors& batches, int64_t part);

  const Model& model_;
  int64_t parts_;
  PixelFeed feed_;
  Task::Objective criterion_;
  Trainee segmenter_;
  Freezing freezing_;
  std::shared_ptr<Method> method_;

  DivergenceGuard guard_;
  int64_t step_ = 0;  // Of the latest run(), for live values.
  RandomKey key_{0};
  std::vector<std::string> figure_names_;
  Recompute::Choice recomputed_;
  std::vector<int64_t> op_costs_;
  Replay replay_;
};

/// Throws InputError unless a stream of unlabelled images can have these transforms.
void require_fit_for_stream(const Stream& stream, const Transforms& unlabeled, const Transforms& labeled,
                            int64_t channels);
std::vector<Batches> open_streams(const TrainStep& step, const DataCheck& data, int64_t batch_size, RandomKey key);

}  // namespace dyseg
