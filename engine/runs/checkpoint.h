#pragma once

#include <string>

#include <dyseg/engine/weights/model_file.h>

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
  std::string best_checksum = {};   ///< Of the best model's file. Empty if there is none, or dyseg 0.1 wrote the state.
  NamedTensors tensors = {};        ///< The optimisers', and any discriminator's.
};

/// Reads a checkpoint folder into `model` and returns the rest.
TrainState load_checkpoint(const std::string& folder, Model& model);

/// Why the folder's files cannot be read, or "". Whether they suit a job is another matter.
std::string damage_of_checkpoint(const std::string& folder);

/// Beside the model's file.
void write_train_state(const std::string& folder, const TrainState& state);

}  // namespace dyseg
