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
        {"--save_dir", &options_.save_dir, "Where checkpoints, metrics.jsonl and report.html go"},
        {"--save_interval", &options_.save_interval, "Iterations between checkpoints", 1},
        {"--log_iters", &options_.log_iters, "Iterations between log lines", 1},
        {"--keep_checkpoint_max", &options_.keep_checkpoint_max, "Checkpoints to keep; 0 keeps all"},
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
    return flags;
  }

  void run() override { train(job_.start(), options_); }

 private:
  JobFlags job_;
  TrainOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_train_command() { return std::make_unique<Train>(); }

}  // namespace dyseg::cli
