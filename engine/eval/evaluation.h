#pragma once

#include <string>
#include <vector>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/planes/preview.h>
#include <dyseg/engine/eval/metrics.h>

namespace dyseg {

/// The few validation images that have the lowest IoU in a labelled class, and among equals the most wrong pixels.
class WorstImages {
 public:
  struct Entry {
    double lowest_iou, wrong_share;
    int64_t weakest_class, index;
    std::string name = {};
    Preview::Pictures pictures = {};
  };

  /// `by_class` is as PixelCounts gives it.
  void offer(const Dataset& dataset, int64_t index, const std::vector<int64_t>& by_class, double wrong_share,
             const Preview& preview);
  /// Every rank must call it.
  void merge_ranks();
  /// The worst first.
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  /// Null if it is not among the worst.
  Entry* insert(const Entry& entry);

  std::vector<Entry> entries_;
};

struct Evaluation {
  Metrics metrics;
  WorstImages worst;
  std::vector<double> thresholds = {};  ///< If they were to be tuned.
};

/// For ModelCard::tuned_on: those of a sample of the files, which do not change when they are moved.
std::string marks_of_images(const Dataset& dataset);
bool has_marked_image(const Dataset& dataset, const std::string& marks);

}  // namespace dyseg
