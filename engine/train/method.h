#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <dyseg/data/loading/loader.h>
#include <dyseg/engine/train/data_check.h>
#include <dyseg/engine/train/trainee.h>
#include <dyseg/engine/weights/model_file.h>
#include <dyseg/framework/options.h>
#include <dyseg/ops/optim/all_tensors.h>

namespace dyseg {

/// Numbers for the log, by name. They stay on the device, so that reading them can wait.
using Figures = std::vector<std::pair<std::string, Tensor>>;

/// A figure that, if it stays in a range, shows that training is going nowhere.
struct Symptom {
  std::string figure;
  double least, most;
  std::string advice;
};

/// An endless source of batches.
struct Stream {
  const char* dataset_key() const { return source == Source::Unlabeled ? kUnlabeledSet : kTrainSet; }

  std::string name;  ///< It seeds the order, so that streams over one data set are independent.
  enum class Source { Labeled, OnlyLabels, Unlabeled } source;
  std::optional<Transforms> strong = {};
  int64_t strong_view = 0;
};

/// What a method works with in one iteration. A graph may repeat that for later ones, so what differs between them is
/// only for live values.
struct StepContext {
  int phase;  ///< Method::phase_of() the step.
  std::function<int64_t()> live_step;
  std::function<RandomKey()> live_key;  ///< The step's own.
  SegmentationModel& model;
  const Trainee& segmenter;
  const Task::Objective& criterion;
  const DivergenceGuard& guard;
  const Batch& labeled;
  const std::vector<Batch>& more;  ///< One for each of more_streams(). All are normalized and on the device.
};

/// The part of training that varies: how a step's batches become gradients. It never waits for the device. It
/// owns every network besides the segmenter.
class Method {
 public:
  static constexpr const char* kKind = "semi_supervised";

  virtual ~Method() = default;
  /// `own`, plus `unlabeled_dataset` and what a job fills in.
  static std::vector<Option> with_common_options(std::vector<Option> own);

  /// Comes before all else. `fed` is how the segmenter's images are normalized.
  virtual void prepare(const Model& /*segmenter*/, const std::optional<Normalization>& /*fed*/) {}
  /// Those that it keeps on the device, and neither trains nor stores.
  virtual NamedTensors fixed_tensors() const { return {}; }
  /// Besides the labelled one.
  virtual std::vector<Stream> more_streams() const { return {}; }
  /// The networks that it trains besides the segmenter. All names of one's tensors start with a word of its own.
  virtual std::vector<Trainee*> own_trainees() { return {}; }
  virtual std::vector<Symptom> symptoms() const { return {}; }
  /// Steps, which count from 0, do the same work if they have the same phase.
  virtual int phase_of(int64_t /*step*/) const { return 0; }
  /// Leaves every trainee's gradients, and returns the segmenter's whole loss.
  virtual Tensor find_gradients(const StepContext& context, Figures& figures) = 0;

  /// Keeps a moving average of the segmenter's tensors, batch norm's statistics among them, if the method has that for
  /// its teacher or if it is `wanted`.
  void follow(const Model& segmenter, bool wanted);
  /// In evaluation mode, or null.
  Model* average() const { return average_.get(); }
  /// Gives the average the segmenter's values.
  void restart_average() const;
  void finish_step(int64_t step) const;

  /// The weights and optimisers of its own trainees.
  NamedTensors state();
  /// Takes that out of a checkpoint's tensors.
  void take_state(NamedTensors& stored);

 protected:
  /// Makes the average a teacher, of which a step keeps at most this share.
  virtual std::optional<double> teacher_decay() const { return std::nullopt; }

 private:
  const Model* segmenter_ = nullptr;
  std::unique_ptr<Model> average_;
};

}  // namespace dyseg
