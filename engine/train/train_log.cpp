#include <cmath>
#include <filesystem>

#include <nlohmann/json.hpp>

#include <dyseg/engine/report/page.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/engine/train/train_log.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/machine.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using Json = nlohmann::ordered_json;

/// A record that a crash cut short is dropped too.
std::string records_up_to(const std::string& path, int64_t iteration) {
  std::string kept;
  if (iteration == 0 || !std::filesystem::exists(path)) return kept;
  for (const std::string& line : split(read_file(path), "\n")) {
    const Json record = Json::parse(line, nullptr, false);
    if (record.contains("iter") && record["iter"].is_number() && record["iter"] <= iteration) kept += line + "\n";
  }
  return kept;
}

}  // namespace

TrainLog::TrainLog(const std::string& save_dir, Run run, int64_t resumed_at)
    : path_(std::filesystem::path(save_dir) / kMetricsFileName),
      run_(std::move(run)),
      steps_with_symptom_(run_.symptoms.size()) {
  if (rank() != 0) return;
  write_file(path_, records_up_to(path_, resumed_at));
  if (run_.use_tensorboard) events_.emplace(save_dir, resumed_at + 1);
}

void TrainLog::add_step(const StepResult& result, double seconds, double reader_seconds) {
  interval_.loss.add(result.loss);
  for (const auto& [name, figure] : result.figures) {
    const auto found = std::ranges::find(interval_.figures, name, &Sum::name);
    Sum& sum = found != interval_.figures.end() ? *found : interval_.figures.emplace_back(Sum{name});
    sum.add(figure);
  }
  interval_.seconds += seconds;
  interval_.reader_seconds += reader_seconds;
  interval_.learning_rate = result.learning_rate;
}

void TrainLog::report_steps(int64_t iteration) {
  const Interval done = std::exchange(interval_, {});
  const auto steps = static_cast<double>(done.loss.steps);
  const double loss = done.loss.mean();
  const double batch_cost = done.seconds / steps;
  const double reader_cost = done.reader_seconds / steps;
  const int64_t epoch = (iteration - 1) / run_.batches_per_epoch + 1;
  const std::string remaining = format_duration(static_cast<double>(run_.iterations - iteration) * batch_cost);
  log_info(
      "[TRAIN] epoch: {}, iter: {}/{}, loss: {:.4f}, lr: {:.6f}, batch_cost: {:.4f}, reader_cost: {:.5f}, ips: {:.4f} "
      "samples/sec | ETA {}",
      epoch, iteration, run_.iterations, loss, done.learning_rate, batch_cost, reader_cost,
      static_cast<double>(run_.batch_size) / batch_cost, remaining);
  if (!std::exchange(has_told_time_, true) && iteration < run_.iterations) {
    log_info("Expected time: about {} more, without evaluations.", remaining);
  }
  const EventFile::Scalars figures = report_figures(iteration, done.figures);
  const size_t tensor_bytes = memory_stats(done.loss.total.device()).peak_allocated;
  const size_t process_bytes = resident_bytes();
  Json record{{"iter", iteration}, {"kind", "train"}, {"epoch", epoch}, {"loss", loss}};
  for (const auto& [name, mean] : figures) record[name] = mean;
  record.update({{"lr", done.learning_rate},
                 {"batch_cost", batch_cost},
                 {"reader_cost", reader_cost},
                 {"peak_tensor_bytes", tensor_bytes},
                 {"resident_bytes", process_bytes}});
  append(record.dump());
  if (!events_) return;
  EventFile::Scalars scalars{{"Train/loss", loss},
                             {"Train/lr", done.learning_rate},
                             {"Train/batch_cost", batch_cost},
                             {"Train/reader_cost", reader_cost},
                             {"Memory/peak_tensor_bytes", tensor_bytes},
                             {"Memory/resident_bytes", process_bytes}};
  for (const auto& [name, mean] : figures) scalars.emplace_back("Semi/" + name, mean);
  events_->add(iteration, scalars);
}

EventFile::Scalars TrainLog::report_figures(int64_t iteration, const std::vector<Sum>& figures) {
  std::string line;
  EventFile::Scalars means;
  for (const Sum& figure : figures) {
    means.emplace_back(figure.name, figure.mean());
    line += fmt::format(", {}: {:.4f}", figure.name, means.back().second);
  }
  if (!figures.empty()) log_info("[SEMI] iter: {}/{}{}", iteration, run_.iterations, line);
  for (size_t i = 0; i < figures.size(); ++i) watch(figures[i], means[i].second);
  return means;
}

void TrainLog::watch(const Sum& figure, double mean) {
  constexpr int64_t kPatience = 100;
  for (size_t i = 0; i < run_.symptoms.size(); ++i) {
    const Symptom& symptom = run_.symptoms[i];
    if (symptom.figure != figure.name) continue;
    int64_t& steps = steps_with_symptom_[i];
    const bool was_told = steps >= kPatience;
    steps = mean >= symptom.least && mean <= symptom.most ? steps + figure.steps : 0;
    if (!was_told && steps >= kPatience)
      log_warning("{} has stayed near {:.2f} for {} iterations. {}", figure.name, mean, steps, symptom.advice);
  }
}

void TrainLog::report_evaluation(int64_t iteration, const Metrics& metrics, const std::string& prefix) const {
  metrics.log();
  Json record{{"iter", iteration}, {"kind", prefix + "eval"}};
  record.update(Json::parse(metrics.to_json(-1)));
  append(record.dump());
  if (!events_) return;
  EventFile::Scalars scalars{{"Evaluate/mIoU", metrics.miou}, {"Evaluate/Acc", metrics.accuracy}};
  for (size_t id = 0; id < metrics.classes.size(); ++id) {
    const ClassMetrics& scores = metrics.classes[id];
    if (scores.present) scalars.emplace_back(fmt::format("IoU/{} {}", id, scores.name), scores.iou);
  }
  for (auto& [name, value] : scalars) name.insert(0, prefix);
  events_->add(iteration, scalars);
}

void TrainLog::append(const std::string& record) const {
  if (rank() == 0) append_to_file(path_, record + "\n");
}

}  // namespace dyseg
