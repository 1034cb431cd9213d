#pragma once

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/engine/eval/cases.h>
#include <dyseg/engine/eval/evaluation.h>
#include <dyseg/engine/eval/roc_curves.h>
#include <dyseg/engine/infer/segmenter.h>

namespace dyseg {

/// What one rank has seen of its images.
struct EvaluationShare {
  ConfusionMatrix confusion;
  RocCurves curves;
  WorstImages worst = {};
  std::map<std::string, cv::Vec2d> own_scores = {};  ///< The task's: a sum and a count.
  std::vector<CaseScores> cases = {};
};

/// Scores a model one image at a time, and leaves it in the mode that it was in.
class Evaluator {
 public:
  /// Reads the files' headers.
  Evaluator(const Model& model, std::shared_ptr<const Dataset> dataset, const InferenceOptions& options, int workers,
            std::optional<ShapeScoring> shapes = {});

  /// See Segmenter::announce().
  void announce(MemoryNeed held = {});
  /// This rank's share of the images. It waits for no other rank.
  EvaluationShare count_own_share();
  /// Every rank must call it. `further` counts for the thresholds alone.
  Evaluation join_ranks(EvaluationShare share, std::optional<RocCurves> further = {}) const;
  Evaluation run() { return join_ranks(count_own_share()); }

 private:
  /// What it takes to decode small images ahead; zero if memory is too short for that.
  size_t prefetch_bytes(MemoryNeed held) const;
  MemoryNeed need_of_scoring() const;

  const Model& model_;
  std::shared_ptr<const Dataset> dataset_;
  int workers_;
  bool ranks_pixels_, tunes_thresholds_;
  std::optional<ShapeScoring> shapes_;
  size_t shape_bytes_ = 0;
  int64_t ranked_classes_;  // For the ROC curves: all, or none.
  Segmenter segmenter_;
  std::vector<ImageJob> images_;
};

}  // namespace dyseg
