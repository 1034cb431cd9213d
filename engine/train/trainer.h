#pragma once

#include <dyseg/engine/config/config.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/engine/runs/run_flags.h>
#include <dyseg/framework/device.h>

namespace dyseg {

/// What a job has started for its work.
struct Resources {
  Device device;
  int workers = 0;
  std::string spill_dir = {};
};

void run_training(const Config& config, const TrainOptions& options, const RunFlags& flags, const Resources& resources);

}  // namespace dyseg
