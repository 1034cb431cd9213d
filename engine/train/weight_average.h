#pragma once

#include <dyseg/engine/weights/model_file.h>

namespace dyseg {

/// A model whose tensors, batch norm's statistics among them, are a moving average of another's.
class WeightAverage {
 public:
  /// `decay` is the most that a step keeps of the average.
  WeightAverage(const Model& source, double decay);

  Model& model() { return model_; }
  const Model& model() const { return model_; }
  /// Takes the source's values.
  void restart() const;
  /// Until `decay` holds it back, this is the plain mean of `count` sets of values, of which the source has the latest.
  void update(int64_t count) const;

 private:
  const Model& source_;
  Model model_;
  double decay_;
};

}  // namespace dyseg
