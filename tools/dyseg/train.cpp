#include <dyseg/framework/support/log.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

class Train : public Command {
 public:
  About about() const override {
    return {"train", "", "Train the model that a config describes", "dyseg train --config configs/demo.yml --do_eval"};
  }

  std::vector<Flag> flags() override {
    std::vector<Flag> flags{
        {"--iters", &options_.iters, "Replaces the config's iters", 1},
        {"--batch_size", &options_.batch_size, "Replaces the config's batch_size", 1},
        {"--learning_rate", &options_.learning_rate, "Replaces the config's lr_scheduler.learning_rate"},
        {"--accumulate_steps", &options_.accumulate_steps, "Batches whose mean gradient makes one iteration", 1},
        {"--use_ema", &options_.use_ema, "Also keep, evaluate and save a moving average of the weights"},
        {"--teacher", &options_.teacher, "A stored model that this one learns to imitate"},
        {"--unlabeled", &options_.unlabeled, "A list or a folder of further images for --teacher"},
        {"--fold", &options_.fold, "Of a config with folds, train only this one", 1},
        {"--dry_run", &options_.dry_run, "Only show the resolved config and the memory plan; needs no data"},
        {"--save_dir", &options_.save_dir, "Where checkpoints, metrics.jsonl and report.html go"},
        {"--save_interval", &options_.save_interval,
         "Iterations between checkpoints; by default 1000, or a quarter of a short run that validates", 1},
        {"--log_iters", &options_.log_iters, "Iterations between log lines; by default 10", 1},
        {"--keep_checkpoint_max", &options_.keep_checkpoint_max, "Checkpoints to keep, by default 5; 0 keeps all"},
        {"--do_eval", &options_.do_eval, "Evaluate at each checkpoint, and keep the best model"},
        {"--use_tensorboard,--use_vdl", &options_.use_tensorboard, "Write TensorBoard events into save_dir"},
        {"--resume_model", &options_.resume_model,
         "A checkpoint folder to go on from; auto for the latest in save_dir, if any"},
        {"--overwrite", &options_.overwrite, "Replace an earlier run in save_dir"},
        {"--early_stop_intervals", &options_.early_stop_intervals,
         "Stop after this many evaluations without a better mIoU", 1},
        {"--seed", &options_.seed, "Of weights, data order, augmentation and dropout; by default 0"},
        job_.workers_flag()};
    job_.declare(flags, true);
    job_.declare_paddleseg_flags(flags);
    flags.insert(flags.end(), {{"--fp16", &fp16_, "The same as --precision fp16"},
                               {"--amp_level", &amp_level_, "Has no effect"},
                               {"--repeats", &repeats_, "Has no effect", 1},
                               {"--to_static_training", &to_static_, "Has no effect"},
                               {"--profiler_options", &profiler_options_, "Is refused; use dyseg bench"}});
    return flags;
  }

  void run() override {
    if (!profiler_options_.empty())
      throw InputError(
          "--profiler_options is for Paddle's profiler. For the time of each layer, run dyseg bench --config.");
    JobOptions job = job_.start();
    if (fp16_ && job.precision.empty()) job.precision = "fp16";
    if (!amp_level_.empty())
      log_info("--amp_level has no effect: in bf16, the weights and the loss always stay float32.");
    if (repeats_) log_info("--repeats has no effect: the loader never pauses between epochs.");
    if (to_static_) log_info("--to_static_training has no effect: on a GPU, dyseg always replays the step as a graph.");
    train(job, options_);
  }

 private:
  JobFlags job_;
  TrainOptions options_;
  bool fp16_ = false, to_static_ = false;
  std::string amp_level_, profiler_options_;
  std::optional<int64_t> repeats_;
};

}  // namespace

std::unique_ptr<Command> make_train_command() { return std::make_unique<Train>(); }

}  // namespace dyseg::cli
