#pragma once

#include <dyseg/engine/config/config.h>
#include <dyseg/engine/jobs.h>

namespace dyseg {

/// The flags that shape a run. Its checkpoints keep them, so that resuming needs none of them again.
struct RunFlags {
  /// Those that are given, over those of the checkpoint that `options` would resume.
  static RunFlags of(const TrainOptions& options, const std::vector<std::string>& opts);
  /// Fills in what neither says, once there is a config.
  void complete(const Config& config);
  std::string to_json() const;

  int64_t save_interval = 0;  ///< Until it is complete, 0 if none was given.
  int64_t log_iters = 10, keep_checkpoint_max = 5;
  std::optional<int64_t> early_stop_intervals;
  bool do_eval = false, use_tensorboard = false;
  std::vector<Override> overrides;  ///< Later ones win.
  std::vector<std::string> kept;    ///< Those that come from the checkpoint, as one would type them.
};

}  // namespace dyseg
