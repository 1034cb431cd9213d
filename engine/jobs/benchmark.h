#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dyseg/engine/config/config.h>
#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/device.h>

namespace dyseg {

struct BenchmarkOptions {
  std::string work = "train";  ///< Or "infer", or "load".
  int64_t repeats = 5;
  int workers = 1;
  Device device = {};
};

struct LayerTime {
  std::string name;  ///< The op and its layer.
  double forward = 0, backward = 0;
  double total() const { return forward + backward; }
};

struct BenchmarkResult {
  std::vector<double> seconds;   ///< Of each repeat, after warming up.
  double sustained_seconds = 0;  ///< On a GPU: the mean of as many more, without a wait between them.
  int64_t images = 0;            ///< In a repeat.
  double multiply_adds = 0;      ///< That a repeat's convolutions would take without any fast path.
  size_t peak_tensor_bytes = 0, peak_reserved_bytes = 0;  ///< On a GPU, after warming up.
  std::vector<LayerTime> layers, ops;                     ///< Of one more repeat, slowest first.
  std::optional<WorkCount> work;                          ///< Of one repeat, on a GPU or on meta.
  std::optional<WorkCount> from_host;                     ///< On a GPU: what the host launches for that.

  void log() const;
  std::string to_json() const;
};

/// Times a config's job on random weights: a training step with loading, the inference of one training crop, or the
/// making of a batch on one thread. It writes no file. On meta it only counts what a GPU would be given.
BenchmarkResult run_benchmark(const Config& config, const BenchmarkOptions& options);

/// A table of the models in their usual forms. It times each on this machine's CPU, which takes some seconds.
std::string model_guide();

}  // namespace dyseg
