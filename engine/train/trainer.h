#pragma once

#include <optional>
#include <string>

#include <dyseg/engine/config/config.h>
#include <dyseg/framework/device.h>

namespace dyseg {

struct TrainOptions {
  std::string save_dir = "output";
  int64_t save_interval = 1000;
  int64_t log_iters = 10;
  int64_t keep_checkpoint_max = 5;
  bool do_eval = false;
  bool use_tensorboard = false;
  std::string resume_model = {};  ///< A checkpoint, or "auto" for the latest in save_dir if there is one.
  bool overwrite = false;
  std::optional<int64_t> early_stop_intervals = {};
  std::string spill_dir = {};
  int workers = 1;
  std::optional<int64_t> seed = {};  ///< By default 0, or the resumed run's.
  Device device = {};
};

void train(const Config& config, const TrainOptions& options);

}  // namespace dyseg
