#pragma once

#include <deque>
#include <string>

#include <dyseg/engine/model_file.h>

namespace dyseg {

/// What a run needs besides the model in order to go on. Data order, augmentation, dropout and the learning rate all
/// follow from the seed and the iteration.
struct TrainState {
  static constexpr int kFormatVersion = 1;

  int64_t iteration = 0;  ///< The last one finished.
  int64_t seed = 0;
  int64_t batch_size = 0;
  double best_miou = -1;
  int64_t best_iteration = 0;
  NamedTensors tensors = {};  ///< The optimiser's.
};

/// Reads a checkpoint folder into `model` and returns the rest.
TrainState load_checkpoint(const std::string& folder, Model& model);

/// Writes a run's folders. Each appears whole or not at all.
class CheckpointWriter {
 public:
  /// Of the checkpoints that it writes, the last `keep` stay; all, if `keep` is not positive.
  CheckpointWriter(std::string save_dir, int64_t keep);

  /// Returns the folder.
  std::string save(const Model& model, const TrainState& state);
  void save_best(const Model& model) const;

 private:
  std::string save_dir_;
  int64_t keep_;
  std::deque<std::string> written_;
};

}  // namespace dyseg
