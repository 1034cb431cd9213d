#pragma once

#include <array>
#include <string>

#include <dyseg/engine/runs/job_identity.h>
#include <dyseg/engine/weights/model_file.h>

namespace dyseg {

/// A run keeps the trained model and, with use_ema or a teacher, the moving average of its weights.
struct ModelKind {
  const char* file;         ///< In a checkpoint.
  const char* best_folder;  ///< In the save_dir.
  const char* key_prefix;   ///< In the train state and in metrics.jsonl.
  const char* title;
};
constexpr std::array<ModelKind, 2> kModelKinds{{{kModelFileName, kBestModelFolder, "", "model"},
                                                {"ema_model.safetensors", "ema_best_model", "ema_", "EMA model"}}};
constexpr size_t kTrained = 0, kAveraged = 1;

struct BestScore {
  double miou = -1;
  int64_t iteration = 0;
  std::string checksum = {};  ///< Of that model's file. Empty if there is none, or dyseg 0.1 wrote the state.
};

/// What a run needs besides the model in order to go on. Data order, augmentation, dropout and the learning rate all
/// follow from the seed and the iteration.
struct TrainState {
  static constexpr int kFormatVersion = 1;

  int64_t iteration = 0;  ///< The last one finished.
  int64_t seed = 0;
  int64_t batch_size = 0;
  std::array<BestScore, kModelKinds.size()> best = {};
  int64_t evaluations_since_best = 0;
  bool evaluation_pending = false;  ///< It was due at this iteration, but did not end.
  NamedTensors tensors = {};        ///< The optimisers', and any discriminator's.
  bool validates = false;           ///< The run has --do_eval, so its best model is up to date.
  std::string flags = {};           ///< RunFlags, in JSON.
  JobIdentity job = {};
};

/// Reads a checkpoint folder into `model` and returns the rest.
TrainState load_checkpoint(const std::string& folder, Model& model);

/// Why the folder's files cannot be read, or "". Whether they suit a job is another matter.
std::string damage_of_checkpoint(const std::string& folder);

/// Without reading its tensors. Empty if there is no state, which people delete from a finished run.
Metadata state_metadata(const std::string& folder);
/// Whether it has flags, and they can be trusted before the whole file is checked.
bool has_sound_flags(const Metadata& state);
/// Beside the model's file.
void write_train_state(const std::string& folder, const TrainState& state);

}  // namespace dyseg
