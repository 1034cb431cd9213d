// The scores of each image or volume on its own.
#pragma once

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/objects/objects.h>
#include <dyseg/engine/eval/metrics.h>

namespace dyseg {

struct ShapeScoring {
  std::optional<double> tolerance;  ///< Of the surface Dice. By default a voxel's longest side.
  std::optional<int64_t> contact_class;
};

/// Gathers the slices of one case.
class CaseCounts {
 public:
  /// With `shapes`, it holds the label and the prediction whole.
  CaseCounts(const Dataset& dataset, int64_t index, Size2 size, const std::optional<ShapeScoring>& shapes);
  /// What that takes.
  static size_t bytes_for_shapes(const Dataset& dataset, int64_t index, Size2 size);

  bool wants_masks() const { return masks_.has_value(); }
  /// `picture` counts through the data set. The masks are in the labels' layout.
  void add_masks(int64_t picture, const Box& box, const cv::Mat& label, const cv::Mat& prediction) const;
  /// As PixelCounts::by_class() gives them.
  void add_counts(const std::vector<int64_t>& by_class);
  void finish(std::vector<CaseScores>& all) const;

 private:
  struct Masks {
    MaskVolume label, prediction;
    Spacing spacing;
    ShapeScoring scoring;
  };

  void add_shape_scores(const Masks& masks, CaseScores& scores) const;

  const Dataset& dataset_;
  int64_t index_;
  std::vector<int64_t> counts_;
  std::optional<Masks> masks_;
};

/// Those of all ranks, in order. Every rank must call it.
std::vector<CaseScores> cases_of_all_ranks(const std::vector<CaseScores>& own);
/// Its file, and its slices if those are not all.
std::string name_of_case(const Dataset& dataset, int64_t index);

}  // namespace dyseg
