#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

/// How many classes, from the first on, are also counted in pairs. The scores need no pairs, which grow as the square.
constexpr int64_t paired_classes(int64_t classes) { return classes < 1024 ? classes : 1024; }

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
  std::vector<int64_t>
      confusion;  ///< Of the paired classes: a row per label, a column per prediction. Empty if classes overlap.
  std::optional<double> auc_roc;

  /// Unlike `miou`, it does not count a class that is only predicted.
  double miou_of_labelled() const;
  /// PaddleSeg's [EVAL] lines, then a table by class.
  void log() const;
  /// One JSON object.
  std::string to_json(int indent) const;
};

/// One image's counts, on the device.
struct PixelCounts {
  PixelCounts(int64_t classes, int64_t ignored, Device device);
  void add(const Tensor& labels, const Tensor& predictions) const;
  /// On the CPU. It counts no pairs.
  void add_overlapping(const cv::Mat& labels, const cv::Mat& predictions) const;

  Tensor totals, pairs;
  int64_t ignore_index;
};

class ConfusionMatrix {
 public:
  ConfusionMatrix(std::vector<std::string> class_names, int64_t ignore_index);

  /// What counting takes at its most.
  static MemoryNeed need(int64_t classes);

  /// Returns the share of the image's pixels that is wrong.
  double add(const PixelCounts& image);
  /// Every rank must call it.
  void sum_over_ranks();
  /// Throws InputError if no pixel counts.
  Metrics metrics() const;

 private:
  std::vector<std::string> names_;
  int64_t ignore_index_;
  int64_t images_ = 0;
  std::vector<int64_t> totals_, pairs_;
};

}  // namespace dyseg
