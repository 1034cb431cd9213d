#include <filesystem>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <opencv2/core.hpp>

#include <dyseg/engine/jobs/folds.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

std::vector<Options> lists_of(const Value& folds) {
  using enum Option::Type;
  std::vector<Options> all;
  for (const Value& fold : folds.as_list())
    all.emplace_back("a fold", std::vector{Option("train_path", Text, ""), Option("val_path", Text, "")}, fold);
  if (all.size() < 2 || all.size() > kMostFolds)
    folds.fail("there must be 2 to {} of them, found {}", kMostFolds, all.size());
  return all;
}

void summarize(const std::string& save_dir, int64_t folds) {
  std::vector<int64_t> numbers;
  std::vector<double> scores;
  for (int64_t fold = 1; fold <= folds; ++fold) {
    const std::string folder = fold_folder(save_dir, fold);
    const Checkpoints checkpoints = std::filesystem::is_directory(folder) ? checkpoints_in(folder) : Checkpoints();
    const double best =
        checkpoints.empty() ? -1 : parse_number(state_metadata(checkpoints.rbegin()->second)["best_miou"]).value_or(-1);
    if (best < 0) continue;
    numbers.push_back(fold);
    scores.push_back(best);
  }
  if (scores.size() < 2) return;
  cv::Scalar mean;
  cv::Scalar deviation;
  cv::meanStdDev(scores, mean, deviation);
  const double spread = deviation[0] * std::sqrt(1 + 1 / static_cast<double>(scores.size() - 1));
  log_info("[EVAL] Over {} of {} folds, the best mIoU has a mean of {:.4f} and a standard deviation of {:.4f}: {:.4f}.",
           scores.size(), folds, mean[0], spread, fmt::join(scores, ", "));
  const OutputFolder guard(save_dir);
  write_file(
      save_dir + "/folds.json",
      nlohmann::ordered_json{{"folds", numbers}, {"miou", scores}, {"mean", mean[0]}, {"deviation", spread}}.dump(2) +
          "\n");
}

}  // namespace

void train_folds(const Value& folds, const JobOptions& job, const TrainOptions& options) {
  const std::vector<Options> lists = lists_of(folds);
  const int64_t count = std::ssize(lists);
  if (options.fold && (*options.fold < 1 || *options.fold > count))
    throw InputError("--fold takes 1 to {}, found {}", count, *options.fold);
  if (!options.fold && !options.resume_model.empty() && options.resume_model != "auto")
    throw InputError("a checkpoint is of one fold. Name that with --fold, or use --resume_model auto.");
  for (int64_t fold = options.fold.value_or(1); fold <= options.fold.value_or(count); ++fold) {
    JobOptions own_job = job;
    own_job.opts.insert(own_job.opts.end(),
                        {"folds=null", "train_dataset.train_path=" + json_quoted(lists[fold - 1].text("train_path")),
                         "val_dataset.val_path=" + json_quoted(lists[fold - 1].text("val_path"))});
    TrainOptions own = options;
    own.fold.reset();
    own.do_eval = true;
    own.save_dir = fold_folder(options.save_dir, fold);
    log_info("Fold {} of {}, in {}.", fold, count, own.save_dir);
    train(own_job, own);
  }
  if (rank() == 0 && !options.dry_run) summarize(options.save_dir, count);
}

Value held_out_from(const Config& config, const std::vector<std::string>& model_files) {
  Value dataset = config.require("val_dataset");
  const bool is_chosen = dataset["val_path"].origin().place.starts_with("--") ||
                         (!dataset["mode"].is_null() && dataset["mode"].as_text() != "val");
  if (config["folds"].is_null() || is_chosen) return dataset;
  const std::vector<Options> lists = lists_of(config["folds"]);
  for (int64_t fold = 1; model_files.size() == 1 && fold <= std::ssize(lists); ++fold) {
    if (std::filesystem::absolute(model_files[0]).parent_path().parent_path().filename() != fold_folder("", fold))
      continue;
    dataset.set("val_path", lists[fold - 1]["val_path"]);
    return dataset;
  }
  config["folds"].fail(
      "each of their images was trained on by some fold. Name one fold's folder with --model_path, or give images that "
      "none "
      "has seen by --opts val_dataset.val_path=LIST or val_dataset.mode=test.");
}

}  // namespace dyseg
