#pragma once

#include <optional>
#include <string>

#include <dyseg/engine/eval/metrics.h>
#include <dyseg/engine/report/event_file.h>
#include <dyseg/engine/train/train_step.h>

namespace dyseg {

/// A run's [TRAIN] and [SEMI] lines, its metrics.jsonl and its TensorBoard events, which the first rank writes.
class TrainLog {
 public:
  struct Run {
    int64_t iterations, batches_per_epoch, batch_size;
    std::vector<Symptom> symptoms;
    bool use_tensorboard = false;
  };

  /// Keeps the file's records up to iteration `resumed_at`, and drops any later ones.
  TrainLog(const std::string& save_dir, Run run, int64_t resumed_at);

  void add_step(const StepResult& result, double seconds, double reader_seconds);
  /// Reports the steps since the last report.
  void report_steps(int64_t iteration);
  /// `prefix` marks the records of a second model.
  void report_evaluation(int64_t iteration, const Metrics& metrics, const std::string& prefix) const;

 private:
  struct Sum {
    void add(const Tensor& figure) { total = steps++ == 0 ? figure : total + figure; }
    double mean() const { return total.item() / static_cast<double>(steps); }

    std::string name;
    Tensor total = {};
    int64_t steps = 0;
  };

  struct Interval {
    Sum loss;
    std::vector<Sum> figures;
    double seconds = 0, reader_seconds = 0, learning_rate = 0;
  };

  /// Returns their means.
  EventFile::Scalars report_figures(int64_t iteration, const std::vector<Sum>& figures);
  void watch(const Sum& figure, double mean);
  void append(const std::string& record) const;

  std::string path_;
  Run run_;
  std::optional<EventFile> events_;
  Interval interval_;
  std::vector<int64_t> steps_with_symptom_;
  bool has_told_time_ = false;
};

}  // namespace dyseg
