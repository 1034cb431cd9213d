#pragma once

#include <mutex>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/framework/support/lru_cache.h>

namespace dyseg {

/// An image of a batch, and what its crop should hold.
struct Draw {
  int64_t index;
  std::optional<cv::Point2d> focus = {};
};

/// What drawing by area or by class must know of a data set. A survey finds it.
struct SamplingFacts {
  struct Class {
    int64_t pixels = 0, spots_seen = 0;
    std::vector<Draw> spots = {};
  };

  /// Keeps an even draw of a few thousand for each class.
  void add_spot(uint32_t id, const Draw& spot);

  std::vector<Size2> sizes = {};  ///< Of each image, if the set is drawn by area.
  std::map<uint32_t, Class> classes = {};
};

/// Says which images make a step's global batch. That depends only on the key and the step, and its cost does not
/// grow with the data set. Thread-safe.
class Sampler {
 public:
  /// Throws DataFault if the batch is larger than a set that is drawn by file.
  Sampler(const Dataset& dataset, SamplingFacts facts, int64_t batch_size, RandomKey key);

  int64_t per_epoch() const { return per_epoch_; }
  std::vector<Draw> at(int64_t step) const;

 private:
  void weigh_classes();

  SamplingFacts facts_;
  int64_t files_, batch_size_, per_epoch_;
  double rare_share_;
  RandomKey key_;
  std::vector<double> area_sums_, class_sums_;                 // Running totals.
  mutable LruCache<int64_t, std::vector<int64_t>> orders_{2};  // By epoch.
};

}  // namespace dyseg
