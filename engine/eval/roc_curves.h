#pragma once

#include <optional>
#include <vector>

#include <dyseg/engine/task.h>

namespace dyseg {

/// For each class, how the pixels that have it and those that do not are spread over the log-odds of that class. They
/// are counted in bins, so memory does not grow with the pixels.
class RocCurves {
 public:
  /// With no classes, it counts nothing.
  RocCurves(int64_t classes, int64_t ignore_index);
  static size_t bytes_for(int64_t classes);

  /// `logits` is [1, classes, H, W]. `label` is in the task's layout.
  void add(const cv::Mat& label, const Tensor& logits, const Task& task);
  void add(const RocCurves& other);
  /// Every rank must call it.
  void sum_over_ranks();
  /// The mean area under the curves of the classes that some pixels have and some have not.
  std::optional<double> mean_area() const;

  /// The probability from which as many pixels get the class as have it. A half if none has it, or all.
  double threshold_for_true_area(int64_t id) const;

 private:
  int64_t classes_, ignore_index_;
  std::vector<int64_t> counts_;  // [class, bin, no or yes]
};

}  // namespace dyseg
