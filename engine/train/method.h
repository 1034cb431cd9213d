#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <dyseg/data/loading/loader.h>
#include <dyseg/engine/train/data_check.h>
#include <dyseg/engine/train/trainee.h>
#include <dyseg/framework/options.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/optim/divergence_guard.h>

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
  const Criterion& criterion;
  const DivergenceGuard& guard;
  const Batch& labeled;
  const std::vector<Batch>& more;    ///< One for each of more_streams(). All are normalized and on the device.
  const SegmentationModel* teacher;  ///< In evaluation mode. Null unless the method has a teacher_decay().
};

/// The part of training that varies: how a step's batches become gradients. It never waits for the device.
class Method {
 public:
  static constexpr const char* kKind = "semi_supervised";

  virtual ~Method() = default;
  /// `own`, plus `unlabeled_dataset` and what a job fills in.
  static std::vector<Option> with_common_options(std::vector<Option> own);

  /// Besides the labelled one.
  virtual std::vector<Stream> more_streams() const { return {}; }
  /// A second network, which is updated and saved along with the segmenter.
  virtual Trainee* adversary() { return nullptr; }
  /// Asks for a teacher: a moving average of the segmenter, of which a step keeps at most this share.
  virtual std::optional<double> teacher_decay() const { return std::nullopt; }
  virtual std::vector<Symptom> symptoms() const { return {}; }
  /// Steps, which count from 0, do the same work if they have the same phase.
  virtual int phase_of(int64_t /*step*/) const { return 0; }
  /// Leaves every trainee's gradients, and returns the segmenter's whole loss.
  virtual Tensor find_gradients(const StepContext& context, Figures& figures) = 0;
};

}  // namespace dyseg
