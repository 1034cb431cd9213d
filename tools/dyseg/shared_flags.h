// Flags that several commands take.
#pragma once

#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/weights/model_file.h>

#include "command_line.h"

namespace dyseg::cli {

class PluginFlag {
 public:
  Flag declare();
  void load() const;

 private:
  std::vector<std::string> paths_;
};

class JobFlags {
 public:
  void declare(std::vector<Flag>& flags, bool config_required);
  Flag workers_flag();

  /// `earlier` overrides are applied before --opts. Loads the plugins.
  Config config(std::vector<Override> earlier = {}) const;
  /// The same, if there is a --config.
  std::optional<Config> config_if_given() const;
  /// Also joins the other ranks, applies the thread count, the precision and the memory limits, and logs the choice. A
  /// GPU that fails the check of the tuned path gets the plain one.
  Device start_device() const;
  /// The same, but `--device meta` is allowed too. It stands for a GPU that the flags have configured.
  Device start_device_or_meta() const;
  int workers() const;
  const std::string& spill_dir() const { return spill_dir_; }

 private:
  ComputeOptions compute_options(Device device, GpuPath path) const;

  PluginFlag plugins_;
  std::string config_;
  std::vector<std::string> opts_;
  std::string device_ = "auto";
  std::optional<int64_t> threads_, workers_;
  std::string memory_limit_, host_memory_limit_, spill_dir_, precision_;
  std::string gpu_path_ = "tuned";
  bool cudnn_norm_ = false;
  ComputeOptions compute_{.deterministic = false};
  int64_t timeout_ = 1800;
};

Flag model_path_flag(std::string& path);
/// load_model(), and a line in the log.
Model load_and_report(const std::string& file, const std::optional<Config>& config, Device device);

/// Which model to run, and how.
class InferenceFlags {
 public:
  void declare(std::vector<Flag>& flags);

  std::string model_file() const { return find_model_file(model_path_); }
  /// `test_config` with the flags laid over it.
  InferenceOptions options(Value test_config, const JobFlags& job) const;

 private:
  std::string model_path_ = "output";
  bool is_slide_ = false, augment_ = false, flip_horizontal_ = false, flip_vertical_ = false;
  std::vector<double> crop_size_, stride_, scales_;
};

}  // namespace dyseg::cli
