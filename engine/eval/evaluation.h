#pragma once

#include <string>
#include <vector>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/planes/preview.h>
#include <dyseg/engine/eval/metrics.h>

namespace dyseg {

/// The few validation images with the largest share of wrong pixels.
class WorstImages {
 public:
  struct Entry {
    double wrong_share;
    int64_t index;
    std::string name = {};
    Preview::Pictures pictures = {};
  };

  void offer(const Dataset& dataset, int64_t index, double wrong_share, const Preview& preview);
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
};

}  // namespace dyseg
