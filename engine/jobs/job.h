#pragma once

#include <mutex>

#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/engine/weights/model_file.h>

namespace dyseg {

/// Jobs and Predictors hold this while they work. A job's callback may use a Predictor.
std::unique_lock<std::recursive_mutex> take_turn();

/// What every job and Predictor does first. While it lives, this thread reports to its options' callbacks. Afterwards
/// the thread count and the device's options are as they were.
class Job {
 public:
  /// Loads the plugins and any config. `overrides` take the place of the options' `opts`.
  Job(const JobOptions& options, const std::vector<Override>& overrides);
  explicit Job(const JobOptions& options);
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Throws InputError if there is none.
  const Config& config() const;
  /// Applies the thread count, the precision and the memory limits.
  Device start_device();
  /// The same, and then suits the device to the config's model and loss. "meta" stands for a GPU, if it is allowed.
  Device start_device_for_config(bool allows_meta = false);
  /// For a later call on a device that another Job has started and suited.
  void go_on_with(Device device, const ComputeOptions& compute);
  int workers() const;

  /// load_model(), and a line in the log. Several files make an ensemble. It suits the device to the model.
  Model load(const std::vector<std::string>& files, Device device) const;
  InferenceOptions inference_options(Value test_config, const ViewOptions& views) const;

 private:
  void check_options() const;
  ComputeOptions compute_options(Device device, GpuPath path) const;
  /// Settles how the device computes, and logs that. A GPU that fails the check of the tuned path gets the plain one.
  void suit(Device device, const Value& model, const Value& others) const;

  std::unique_lock<std::recursive_mutex> turn_ = take_turn();
  JobOptions options_;
  std::optional<Config> config_;
  std::string device_description_ = "meta";
  ScopedValue<const JobOptions*> is_running_{running_job(), &options_};
  int threads_before_ = thread_count();
  std::optional<std::pair<Device, ComputeOptions>> device_before_;
};

}  // namespace dyseg
