#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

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
  std::vector<int64_t> confusion;  ///< Of the paired classes: a row per label, a column per prediction. Empty if the
                                   ///< task counts no pairs.
  std::optional<double> auc_roc;
  std::map<std::string, double> of_task;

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
  /// A class's labels, predictions, and pixels where both agree. It counts no pairs.
  void add_on_host(int64_t id, std::array<int64_t, 3> pixels);

  Tensor totals, pairs;
  int64_t ignore_index;
  std::vector<int64_t> more_totals;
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
