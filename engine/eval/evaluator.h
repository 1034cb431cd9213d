#pragma once

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/engine/eval/evaluation.h>
#include <dyseg/engine/eval/roc_curves.h>
#include <dyseg/engine/infer/segmenter.h>

namespace dyseg {

/// What one rank has seen of its images.
struct EvaluationShare {
  /// Every rank must call it.
  Evaluation join_ranks() &&;

  ConfusionMatrix confusion;
  RocCurves curves;
  WorstImages worst = {};
  std::map<std::string, cv::Vec2d> own_scores = {};  ///< The task's: a sum and a count.
};

/// Scores a model one image at a time, and leaves it in the mode that it was in.
class Evaluator {
 public:
  /// Reads the files' headers.
  Evaluator(const Model& model, std::shared_ptr<const Dataset> dataset, const InferenceOptions& options, int workers);

  /// See Segmenter::announce().
  void announce(MemoryNeed held = {});
  /// This rank's share of the images. It waits for no other rank.
  EvaluationShare count_own_share();
  /// Of all ranks' shares.
  Evaluation run() { return count_own_share().join_ranks(); }

 private:
  /// What it takes to decode small images ahead; zero if memory is too short for that.
  size_t prefetch_bytes(MemoryNeed held) const;
  MemoryNeed need_of_scoring() const;

  const Model& model_;
  std::shared_ptr<const Dataset> dataset_;
  int workers_;
  int64_t ranked_classes_;  // For the ROC curves: all, or none.
  Segmenter segmenter_;
  std::vector<ImageJob> images_;
};

}  // namespace dyseg
