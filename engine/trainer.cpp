#include <filesystem>

#include <dyseg/engine/checkpoint.h>
#include <dyseg/engine/evaluator.h>
#include <dyseg/engine/progress.h>
#include <dyseg/engine/train_log.h>
#include <dyseg/engine/trainer.h>
#include <dyseg/engine/weight_loading.h>
#include <dyseg/framework/log.h>

namespace dyseg {
namespace {

class Trainer {
 public:
  Trainer(const Config& config, const TrainOptions& options)
      : options_(options),
        iterations_(config.count("iters")),
        model_(ModelCard::from_config(config), options.device),
        step_(config, model_),
        validation_(options.do_eval ? build_dataset(config.require("val_dataset")) : nullptr),
        inference_(config["test_config"]),
        checkpoints_(options.save_dir, options.keep_checkpoint_max),
        state_(options.resume_model.empty() ? start_afresh(config) : resume()) {}

  void run() {
    step_.start(state_.iteration, iterations_, RandomKey(state_.seed), options_.workers);
    log_info("Training {} on {} images of {} classes: {} iterations at batch size {}, seed {}.",
             model_.card.model["type"].as_text(), step_.dataset_size(), model_.card.class_names.size(), iterations_,
             state_.batch_size, state_.seed);
    TrainLog log(options_.save_dir, {iterations_, step_.dataset_size() / state_.batch_size, state_.batch_size},
                 state_.iteration);
    Progress progress("train", iterations_, Progress::Elsewhere::Silent, state_.iteration);
    while (state_.iteration < iterations_) {
      const Stopwatch clock;
      const StepResult result = step_.run(state_.iteration++);
      log.add_step(result, clock.seconds());
      if (is_due(options_.log_iters)) log.report_steps(state_.iteration);
      if (is_due(options_.save_interval)) evaluate_and_save(log);
      progress.update(state_.iteration);
    }
  }

 private:
  bool is_due(int64_t interval) const { return state_.iteration % interval == 0 || state_.iteration == iterations_; }

  TrainState start_afresh(const Config& config) {
    const int64_t seed = options_.seed.value_or(0);
    model_.network->initialize(model_.device, RandomKey(seed).derive("weights"));
    load_pretrained(*model_.network, config["model"], model_.device);
    if (std::filesystem::exists(options_.save_dir + "/metrics.jsonl")) {
      log_warning(
          "{} holds an earlier run. Its log is replaced now, and its models when this run saves under their names.",
          options_.save_dir);
    }
    return {.seed = seed, .batch_size = step_.batch_size()};
  }

  TrainState resume() {
    TrainState state = load_checkpoint(options_.resume_model, model_);
    if (state.iteration >= iterations_) {
      throw InputError("{} has finished {} iterations, and the job has {}. Raise --iters to train on.",
                       options_.resume_model, state.iteration, iterations_);
    }
    try {
      step_.load_state(std::exchange(state.tensors, {}));
    } catch (const InputError& error) {
      throw InputError("{}: {}", options_.resume_model, error.what());
    }
    if (options_.seed.value_or(state.seed) != state.seed || step_.batch_size() != state.batch_size) {
      log_warning("The checkpoint had seed {} and batch size {}. With others, the data order changes.", state.seed,
                  state.batch_size);
    }
    state.seed = options_.seed.value_or(state.seed);
    state.batch_size = step_.batch_size();
    log_info("Resuming from {}, after iteration {}.", options_.resume_model, state.iteration);
    return state;
  }

  void evaluate_and_save(const TrainLog& log) {
    log.require_finite_loss(state_.iteration);
    try {
      if (validation_) evaluate_and_keep_best(log);
    } catch (...) {
      save();  // A bad validation image must not cost the steps since the last checkpoint.
      throw;
    }
    save();
    if (validation_) {
      log_info("[EVAL] The model with the best validation mIoU ({:.4f}) was saved at iter {}.", state_.best_miou,
               state_.best_iteration);
    }
  }

  void evaluate_and_keep_best(const TrainLog& log) {
    const Metrics metrics = evaluate(model_, *validation_, inference_, options_.workers);
    log.report_evaluation(state_.iteration, metrics);
    if (metrics.miou <= state_.best_miou) return;
    checkpoints_.save_best(model_);
    state_.best_miou = metrics.miou;
    state_.best_iteration = state_.iteration;
  }

  void save() {
    TrainState state = state_;
    state.tensors = step_.state();
    log_info("Saved {}.", checkpoints_.save(model_, state));
  }

  const TrainOptions& options_;
  int64_t iterations_;
  Model model_;
  SupervisedStep step_;
  std::shared_ptr<const Dataset> validation_;
  InferenceOptions inference_;
  CheckpointWriter checkpoints_;
  TrainState state_;
};

}  // namespace

void train(const Config& config, const TrainOptions& options) {
  DYSEG_CHECK(options.log_iters > 0 && options.save_interval > 0, "log_iters and save_interval must be at least 1");
  Trainer(config, options).run();
}

}  // namespace dyseg
