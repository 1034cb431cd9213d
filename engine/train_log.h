#pragma once

#include <string>

#include <dyseg/engine/metrics.h>
#include <dyseg/engine/train_step.h>

namespace dyseg {

/// A run's [TRAIN] lines and its metrics.jsonl, which the first rank writes.
class TrainLog {
 public:
  struct Run {
    int64_t iterations, batches_per_epoch, batch_size;
  };

  /// Keeps the file's records up to iteration `resumed_at`, and drops any later ones.
  TrainLog(const std::string& save_dir, const Run& run, int64_t resumed_at);

  void add_step(const StepResult& result, double seconds, double reader_seconds);
  /// Reports the steps since the last report.
  void report_steps(int64_t iteration);
  void report_evaluation(int64_t iteration, const Metrics& metrics) const;

 private:
  void append(const std::string& record) const;

  struct Interval {
    Tensor loss_sum;
    int64_t steps = 0;
    double seconds = 0, reader_seconds = 0, learning_rate = 0;
  };

  std::string path_;
  Run run_;
  Interval interval_;
};

}  // namespace dyseg
