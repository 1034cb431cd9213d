#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace dyseg {

struct ClassMetrics {
  std::string name;
  int64_t labelled_pixels;
  bool present;  ///< In the labels or the predictions. An absent class has no scores, and is left out of the means.
  double iou, precision, recall, dice;
};

struct Metrics {
  int64_t images = 0;
  double miou = 0, accuracy = 0, kappa = 0, dice = 0;
  std::vector<ClassMetrics> classes;
  std::vector<int64_t> confusion;  ///< A row per label, a column per prediction.

  /// PaddleSeg's [EVAL] lines, then a table by class.
  void log() const;
  /// One JSON object.
  std::string to_json(int indent) const;
};

class ConfusionMatrix {
 public:
  ConfusionMatrix(std::vector<std::string> class_names, int64_t ignore_index);

  /// `counts` has a row for each label and a column for each prediction.
  void add(std::span<const int64_t> counts, int64_t images);
  /// Every rank must call it.
  void sum_over_ranks();
  /// Throws InputError if no pixel counts.
  Metrics metrics() const;

 private:
  std::vector<std::string> names_;
  int64_t ignore_index_;
  int64_t images_ = 0;
  std::vector<int64_t> counts_;  // A row per label, a column per prediction.
};

}  // namespace dyseg
