#pragma once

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
  int64_t evaluations_since_best = 0;
  bool evaluation_pending = false;  ///< It was due at this iteration, but was cut short.
  NamedTensors tensors = {};        ///< The optimisers', and any discriminator's.
};

/// Reads a checkpoint folder into `model` and returns the rest.
TrainState load_checkpoint(const std::string& folder, Model& model);

/// Writes the model's file and the state's into a new folder.
void write_checkpoint(const std::string& folder, const Model& model, const TrainState& state);

}  // namespace dyseg
