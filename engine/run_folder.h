#pragma once

#include <deque>

#include <dyseg/engine/checkpoint.h>

namespace dyseg {

/// A run's save_dir, which is locked against other runs while this lives. Each checkpoint appears whole or not at all.
class RunFolder {
 public:
  /// Of the run's checkpoints, the last `keep` stay; all, if `keep` is not positive.
  RunFolder(std::string path, int64_t keep);

  /// Empty if there is none.
  std::string latest_checkpoint() const;
  /// Takes the folder for a run that goes on from the checkpoint `resumed`, or starts afresh if that is empty. Another
  /// run's models are an InputError, unless it may `overwrite` them: then they go when this run first saves.
  void claim(const std::string& resumed, bool overwrite);

  /// Returns the checkpoint's folder.
  std::string save(const Model& model, const TrainState& state);
  void save_best(const Model& model);

 private:
  std::map<int64_t, std::string> checkpoints() const;
  void discard(const std::string& folder) const;
  void discard_earlier_run();

  std::string path_;
  int64_t keep_;
  std::shared_ptr<void> lock_;
  std::deque<std::string> own_;
  std::vector<std::string> to_overwrite_;
};

}  // namespace dyseg
