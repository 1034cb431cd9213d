#include <cmath>
#include <filesystem>

#include <dyseg/data/images/remarks.h>
#include <dyseg/engine/eval/evaluator.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/onnx/export.h>
#include <dyseg/engine/report/page.h>
#include <dyseg/engine/train/trainer.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/on_demand.h>

namespace dyseg {
namespace {

/// The save_dir that a model file lies in, or "".
std::string run_folder_of(const std::string& model_file) {
  const auto folder = (std::filesystem::path(model_file).parent_path() / "..").lexically_normal();
  return std::filesystem::exists(folder / kMetricsFileName) ? folder.string() : "";
}

Scores scores_of(const Metrics& metrics) {
  Scores scores{metrics.miou, metrics.accuracy, metrics.kappa, metrics.dice, {}, {}, metrics.auc_roc};
  for (const ClassMetrics& own : metrics.classes) {
    scores.class_names.push_back(own.name);
    scores.class_iou.push_back(own.present ? own.iou : NAN);
  }
  return scores;
}

}  // namespace

void train(const JobOptions& job, const TrainOptions& options) {
  std::vector<Override> overrides;
  if (options.iters) overrides.push_back({fmt::format("iters={}", *options.iters), "--iters"});
  if (options.batch_size) overrides.push_back({fmt::format("batch_size={}", *options.batch_size), "--batch_size"});
  if (options.learning_rate)
    overrides.push_back({fmt::format("lr_scheduler.learning_rate={}", *options.learning_rate), "--learning_rate"});
  if (options.accumulate_steps)
    overrides.push_back({fmt::format("accumulate_steps={}", *options.accumulate_steps), "--accumulate_steps"});
  if (options.use_ema) overrides.push_back({"use_ema=true", "--use_ema"});
  Job running(job, overrides);
  const Config& config = running.config();
  const Device device = running.start_device();
  run_training(config, options, {device, running.workers(), job.spill_dir});
}

Scores evaluate(const JobOptions& job, const EvaluateOptions& options) {
  Job running(job);
  const InferenceOptions inference = running.inference_options(running.config()["test_config"], options.views);
  const Device device = running.start_device();
  const auto dataset = build_dataset(running.config().require("val_dataset"));
  const std::string file = find_model_file(options.model_path);
  const Model model = running.load(file, device);
  Remarks remarks;
  for (int64_t i = 0; i < dataset->size() && rank() == 0; ++i)
    remarks.add(dataset->open_image(i).remarks(), dataset->files(i).image);
  remarks.log();
  Evaluator evaluator(model, dataset, inference, running.workers());
  evaluator.announce();
  const std::optional evaluation = evaluator.run();
  evaluation->metrics.log();
  if (rank() == 0) {
    if (!options.json.empty()) write_file(options.json, evaluation->metrics.to_json(2) + "\n");
    const Report report{model.card, run_folder_of(file), file, evaluation};
    if (!options.report.empty()) write_report(report, options.report);
    if (options.report.empty() && !report.run_folder.empty()) refresh_report(report);
  }
  return scores_of(evaluation->metrics);
}

void export_onnx(const JobOptions& job, const std::string& model_path, const std::string& output) {
  if (!output.ends_with(".onnx")) throw InputError("--output must end in .onnx, found '{}'", output);
  Job running(job);
  const std::string file = find_model_file(model_path);
  const Model model = running.load(file, running.start_device());
  if (const InferenceOptions test(model.card.test_config);
      test.is_slide || flips_of(test).size() * test.scales.size() > 1)
    log_warning("The file runs each image whole and once: test_config's windows, scales and flips are left out.");
  DYSEG_PART_FUNCTION("onnx", dyseg_export_onnx)(model, output);
  log_info(
      "Wrote {}. It takes `image`, float32 [batch, {}, height, width] from 0 to 255, and gives `logits` and `labels`.",
      output, model.network->in_channels());
}

void set_message_handler(std::function<void(bool, const std::string&)> handler) { set_log_sink(std::move(handler)); }

}  // namespace dyseg
