#pragma once

#include <deque>
#include <string>

#include <dyseg/engine/runs/checkpoint.h>
#include <dyseg/framework/support/output_folder.h>

namespace dyseg {

/// Their folders, by iteration.
using Checkpoints = std::map<int64_t, std::string>;
Checkpoints checkpoints_in(const std::string& save_dir);
std::string checkpoint_name(int64_t iteration);

/// A run's save_dir, which is locked against other runs while this lives. Each checkpoint appears whole or not at all.
/// The models that were there stay in place until the run first saves. Only `overwrite` deletes those of another run,
/// and no file is deleted unless it is as dyseg wrote it.
class RunFolder {
 public:
  /// Of the run's checkpoints, the last `keep` stay; all, if `keep` is not positive.
  RunFolder(std::string path, int64_t keep);

  /// Takes the folder for a run that goes on from the checkpoint `resumed`, or starts afresh if that is empty. Another
  /// run's models are an InputError, unless it may `overwrite` them. Checkpoints after `resumed` are set aside.
  void claim(const std::string& resumed, bool overwrite);
  /// The same for the latest checkpoint that is not damaged, which it returns; "" if there is no checkpoint.
  std::string claim_latest(bool overwrite);
  /// Weights that the run starts from are set aside, even if it may overwrite their run.
  void protect(const std::string& input) { files_.protect(input); }
  /// Has the best model of the checkpoint `resumed` put in place. False if it is gone.
  bool recover_best(const std::string& resumed, const TrainState& state, size_t kind);

  /// Returns the checkpoint's folder. `models` are by kind. One whose best iteration the state says this is goes to its
  /// best folder too.
  std::string save(const std::vector<const Model*>& models, TrainState state);

 private:
  struct KeptBest {
    std::string recovered;  // A file that has yet to be put in place.
    std::string checksum;
    bool is_owned = false;  // So the run may replace what the folder holds.
  };

  std::string best_folder(size_t kind) const;
  void discard(const std::string& folder);
  void set_aside(const std::string& folder);
  void make_way();
  void place_best(size_t kind, const std::string& file);

  std::string path_;
  int64_t keep_;
  OutputFolder files_;
  std::shared_ptr<void> lock_;
  std::deque<std::string> own_;
  std::vector<std::string> to_overwrite_, to_set_aside_;
  std::array<KeptBest, kModelKinds.size()> best_;
};

// A checkpoint knows its run's best model by a checksum, so that the model is found wherever it lies, and no other is
// taken for it.

/// Empty if the file cannot be read.
std::string checksum_of(const std::string& path);

/// The file of the best model of the checkpoint `resumed`, which holds `state`; "" if it is gone. It is looked for in
/// the checkpoint's own save_dir and in `save_dir`.
std::string find_best_model(const std::string& resumed, const TrainState& state, size_t kind,
                            const std::string& save_dir);

/// The save_dir that a model file lies in, or "".
std::string run_folder_of(const std::string& model_file);

/// `given` is a file, a folder that holds one, or a save_dir: then its best model, unless training has gone on without
/// validation, and else its latest. If the save_dir has neither, the save_dirs inside it are searched.
std::string find_model_file(const std::string& given);

/// The same for each of several. The save_dir of a run with folds stands for the models of all.
std::vector<std::string> find_model_files(const std::string& given, const std::vector<std::string>& more = {});
std::string fold_folder(const std::string& save_dir, int64_t fold);
/// The same for a config's teacher, from the working directory or else the config's folder.
std::string find_teacher_file(const Value& location);
/// Reads only the file's head.
ModelCard card_of_teacher(const std::string& file);

}  // namespace dyseg
