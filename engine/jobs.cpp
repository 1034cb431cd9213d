#include <cmath>
#include <deque>
#include <filesystem>
#include <map>

#include <fmt/ranges.h>

#include <dyseg/data/check/survey.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/engine/eval/evaluator.h>
#include <dyseg/engine/jobs/folds.h>
#include <dyseg/engine/jobs/infer/infer_job.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/onnx/export.h>
#include <dyseg/engine/report/page.h>
#include <dyseg/engine/report/tables.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/engine/train/train_plan.h>
#include <dyseg/engine/train/trainer.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/on_demand.h>
#include <dyseg/framework/support/output_folder.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

Scores scores_of(const Metrics& metrics) {
  Scores scores{metrics.miou, metrics.accuracy, metrics.kappa, metrics.dice, {}, {}, metrics.auc_roc, metrics.of_task};
  for (const ClassMetrics& own : metrics.classes) {
    scores.class_names.push_back(own.name);
    scores.class_iou.push_back(own.present ? own.iou : NAN);
  }
  scores.by_image = metrics.class_means_by_image();
  return scores;
}

const std::map<std::string, std::string> kExportOutputs{
    {"", "`logits` and `labels`"}, {"argmax", "`labels`"}, {"softmax", "`probabilities`"}, {"none", "`logits`"}};

void check_export_options(const ExportOptions& options, int64_t channels) {
  const std::vector<int64_t>& shape = options.input_shape;
  const auto is_extent = [](int64_t extent) { return extent >= 1 && extent <= 32768; };
  if (!shape.empty() && (shape.size() != 4 || shape[1] != channels || !std::ranges::all_of(shape, is_extent))) {
    throw InputError(
        "--input_shape takes batch, channels, height and width, each up to 32768, such as 1 {} 512 512; found {}. "
        "For images of any size, leave it out.",
        channels, fmt::join(shape, " "));
  }
  if (!kExportOutputs.contains(options.output_op))
    throw InputError("--output_op must be argmax, softmax or none, found '{}'", options.output_op);
  if (options.dtype != "float32" && options.dtype != "float16" && options.dtype != "int8")
    throw InputError("--dtype must be float32, float16 or int8, found '{}'", options.dtype);
  if (options.calibration_images < 1) throw InputError("--calibration_images takes at least 1");
}

}  // namespace

void train(const JobOptions& job, const TrainOptions& options) {
  if (options.save_interval.value_or(1) < 1 || options.log_iters.value_or(1) < 1 ||
      options.early_stop_intervals.value_or(1) < 1)
    throw InputError("--save_interval, --log_iters and --early_stop_intervals take at least 1");
  RunFlags flags = RunFlags::of(options, job.opts);
  Job running(job, flags.overrides);
  const Config& config = running.config();
  if (!config["folds"].is_null()) return train_folds(config["folds"], job, options);
  if (options.fold) throw InputError("--fold needs a config with folds, which dyseg init --folds writes");
  flags.complete(config);
  const Device device = running.start_device_for_config();
  run_training(config, options, flags, {device, running.workers(), job.spill_dir});
}

Scores evaluate(const JobOptions& job, const EvaluateOptions& options) {
  if (options.surface_tolerance && (!options.shape_scores || !(*options.surface_tolerance >= 0)))
    throw InputError("--surface_tolerance takes a distance of 0 or more, and needs --shape_scores");
  Job running(job);
  InferenceOptions inference = running.inference_options(running.config()["test_config"], options.views);
  inference.tune_thresholds = false;
  const Device device = running.start_device();
  const std::vector<std::string> files = find_model_files(options.model_path, options.more_model_paths);
  const auto dataset = build_dataset(held_out_from(running.config(), files));
  const Model model = running.load(files, device);
  dataset->match_classes(model.card.class_names);
  const std::string& list = dataset->listing().source;
  const std::string run_folder = files.size() == 1 ? run_folder_of(files[0]) : "";
  std::vector<std::string> inputs = files;
  inputs.insert(inputs.end(), {job.config, list});
  std::deque<OutputFolder> guards;
  if (!run_folder.empty() && rank() == 0) guards.emplace_back(run_folder);
  for (const std::string& result : {options.json, options.report, options.csv}) {
    if (!result.empty() && rank() == 0) guards.emplace_back(result, inputs);
  }
  Remarks remarks;
  for (int64_t i = 0; i < dataset->size() && rank() == 0; ++i) {
    remarks.add(dataset->open_image(i).remarks(), file_of(dataset->files(i).image));
    dataset->require_same_place(i);
  }
  remarks.log();
  const ShapeScoring shapes{options.surface_tolerance, model.card.contact_class()};
  Evaluator evaluator(model, dataset, inference, running.workers(),
                      options.shape_scores ? std::optional(shapes) : std::nullopt);
  evaluator.announce();
  std::optional evaluation = evaluator.run();
  evaluation->metrics.is_tuned_on_these = has_marked_image(*dataset, model.card.tuned_on);
  evaluation->metrics.log();
  if (rank() == 0) {
    if (!options.json.empty()) write_file(options.json, evaluation->metrics.to_json(2) + "\n");
    if (!options.csv.empty()) write_case_table(options.csv, *dataset, evaluation->metrics);
    const std::string data =
        list.empty() ? std::filesystem::path(dataset->files(0).image).parent_path().string() : list;
    const Report report{model.card, run_folder, fmt::format("{}, on {}", join(files), data), evaluation};
    if (!options.report.empty()) write_report(report, options.report);
    if (options.report.empty() && !report.run_folder.empty()) refresh_report(report);
  }
  return scores_of(evaluation->metrics);
}

void infer(const JobOptions& job, const InferOptions& options) {
  Job running(job);
  const std::vector<std::string> files = find_model_files(options.model_path, options.more_model_paths);
  Model model = running.load(files, running.start_device());
  if (options.use_multilabel) {
    model.card.test_config.set("use_multilabel", Value::boolean(true));
    model.task = model.card.build_task(model.task->classes());
  }
  infer_files(model, running.inference_options(model.card.test_config, options.views), options);
}

void export_onnx(const JobOptions& job, const std::string& model_path, const std::string& output,
                 const ExportOptions& options) {
  if (!output.ends_with(".onnx")) throw InputError("--output must end in .onnx, found '{}'", output);
  JobOptions in_float32 = job;
  in_float32.precision = "fp32";  // The file's types are --dtype's alone.
  Job running(in_float32);
  const std::vector<std::string> files = find_model_files(model_path);
  const OutputFolder guard(output, std::vector{job.config, files[0]});
  const Model model = running.load(files, running.start_device());
  check_export_options(options, model.network->in_channels());
  if (options.dtype == "int8" && job.config.empty())
    throw InputError("--dtype int8 is calibrated on the training set, so it needs --config");
  if (const InferenceOptions test(model.card.test_config);
      test.is_slide || flips_of(test).size() * test.scales.size() > 1)
    log_warning("The file runs each image whole and once: test_config's windows, scales and flips are left out.");
  DYSEG_PART_FUNCTION("onnx", dyseg_export_onnx)
  (model, output, options,
   options.dtype == "int8" ? build_dataset(running.config().require("train_dataset")) : nullptr);
  const std::string shape = options.input_shape.empty()
                                ? fmt::format("batch, {}, height, width", model.network->in_channels())
                                : fmt::format("{}", fmt::join(options.input_shape, ", "));
  log_info("Wrote {}. It takes `image`, float32 [{}] {}, and gives {}.", output, shape,
           model.card.form.standardizes ? "in deviations from the mean of each file or volume"
           : model.card.range.empty()   ? "from 0 to 255"
                                        : "in the files' own values",
           kExportOutputs.at(options.output_op));
  if (const int64_t neighbors = model.card.form.neighbors; neighbors > 0)
    log_info("Its channels are those of {} slices in turn, with the one to segment in the middle.", 2 * neighbors + 1);
}

std::string check_data(const JobOptions& job, const CheckOptions& options) {
  Job running(job);
  const Config& config = running.config();
  const Model model(ModelCard::from_config(config), running.start_device_for_config());
  const DataCheck check(config, {kTrainSet, kUnlabeledSet, kValSet}, false);
  check.log_statistics();
  for (const std::string& warning : check.warnings()) log_warning("{}", warning);
  const OutputFolder sheets(options.save_dir);
  if (!options.json.empty()) {
    OutputFolder guard(options.json, std::vector{job.config});
    for (const CheckedSet& set : check.sets()) guard.protect(set.dataset->listing().source);
    write_file(options.json, check.to_json() + "\n");
  }
  for (const CheckedSet& set : check.sets()) {
    if (set.key != kUnlabeledSet)
      write_contact_sheet(*set.dataset, fmt::format("{}/{}.jpg", options.save_dir, set.key));
  }
  log_info("Look at the overlays in {}.", options.save_dir);
  check.require_sound();

  MemoryNeed held;
  for (const CheckedSet& set : check.sets()) {
    if (set.key == kTrainSet) {
      held = plan_training(config, model.card, check, model.device, running.workers()).between_steps;
    } else if (set.key == kValSet) {
      Evaluator(model, set.dataset, InferenceOptions(config["test_config"]), running.workers()).announce(held);
    }
  }
  log_info("No faults.");
  return check.to_json();
}

void set_message_handler(std::function<void(bool, const std::string&)> handler) { set_log_sink(std::move(handler)); }

}  // namespace dyseg
