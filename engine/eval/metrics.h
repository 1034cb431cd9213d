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

/// One class in one image or volume that has it, in its label or its prediction.
struct CaseScores {
  double iou() const { return both / (labelled + predicted - both); }
  double dice() const { return 2 * both / (labelled + predicted); }

  double case_index, class_id, labelled, predicted, both;  // All of one type, so that ranks can exchange them as bytes.
  double hd95 = NAN, surface_dice = NAN, labelled_objects = NAN, predicted_objects = NAN, matched_objects = NAN;
};

struct Metrics {
  int64_t images = 0;
  double miou = 0, accuracy = 0, kappa = 0, dice = 0;
  std::vector<ClassMetrics> classes;
  std::vector<int64_t> confusion;  ///< Of the paired classes: a row per label, a column per prediction. Empty if the
                                   ///< task counts no pairs.
  std::optional<double> auc_roc;
  std::map<std::string, double> of_task;
  std::vector<CaseScores> cases;  ///< In order.
  bool has_shape_scores = false;
  bool is_tuned_on_these = false;  ///< The model's thresholds have seen some of the images.

  /// The mean over the images and volumes of their own mean over their classes.
  double mean_by_image(double (CaseScores::*score)() const) const;
  /// For each class, over the cases that have it, by the keys of the JSON. NaN where there are none.
  std::map<std::string, std::vector<double>> class_means_by_image() const;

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

  /// Labels, predictions, and pixels where both agree: a row of the classes for each.
  std::vector<int64_t> by_class() const;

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
