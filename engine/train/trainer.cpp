#include <filesystem>

#include <fmt/format.h>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/engine/eval/evaluator.h>
#include <dyseg/engine/eval/threshold_sample.h>
#include <dyseg/engine/report/page.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/engine/train/train_log.h>
#include <dyseg/engine/train/train_plan.h>
#include <dyseg/engine/train/trainer.h>
#include <dyseg/engine/weights/pretrained.h>
#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

DataCheck checked_data(const Config& config, const RunFlags& flags) {
  std::vector<std::string> keys{config.require(kTrainSet).key(), kUnlabeledSet};
  if (flags.do_eval) keys.push_back(config.require(kValSet).key());
  DataCheck check(config, keys, true);
  check.require_sound();
  for (const std::string& warning : check.warnings()) log_warning("{}", warning);
  return check;
}

class Trainer {
 public:
  Trainer(const Config& config, const TrainOptions& options, const RunFlags& flags, const Resources& resources)
      : options_(options),
        flags_(flags),
        workers_(resources.workers),
        iterations_(config.count("iters")),
        model_(ModelCard::from_config(config), resources.device),
        resumed_(take_folder()),
        pretrained_(resumed_.empty() ? config["model"] : Value()),
        data_(checked_data(config, flags)),
        train_(data_[kTrainSet]),
        plan_(plan_training(config, model_.card, data_, resources.device, resources.workers)),
        step_(config, model_, *train_.dataset, train_.survey.class_weights()),
        batch_size_(config.images_per_step()) {
    models_.push_back(&model_);
    if (step_.method().average() != nullptr) models_.push_back(step_.method().average());
    if (flags.do_eval) {
      InferenceOptions inference(config["test_config"]);
      inference.spill_dir = resources.spill_dir;
      inference.tune_thresholds = inference.tune_thresholds && config["test_config"]["thresholds"].is_null();
      if (inference.tune_thresholds)
        threshold_sample_ = threshold_sample(*train_.dataset, train_.survey, data_[kValSet].survey);
      for (const Model* model : models_) {
        evaluators_.emplace_back(*model, data_[kValSet].dataset, inference, resources.workers);
        if (threshold_sample_)
          on_threshold_sample_.emplace_back(*model, threshold_sample_, inference, resources.workers);
      }
      evaluators_[kTrained].announce(plan_.between_steps);
    }
    job_ = JobIdentity::of(config, train_.survey.marks,
                           flags.do_eval ? data_[kValSet].survey.marks : std::vector<uint32_t>());
    if (resumed_.empty()) {
      start_afresh();
    } else {
      resume(config);
    }
    // Without validation, the best score stays that of the data which it was measured on.
    if (!job_.val_data.empty()) state_.job.val_data = job_.val_data;
  }

  void run() {
    streams_ = open_streams(step_, data_, batch_size_, RandomKey(state_.seed));
    log_info("Training {} on {} images of {} classes: {} iterations at a global batch of {}, seed {}.",
             model_.card.model["type"].as_text(), train_.dataset->size(), model_.card.class_names.size(), iterations_,
             state_.batch_size, state_.seed);
    TrainLog log(options_.save_dir,
                 {iterations_, streams_[0].per_epoch(), batch_size_, step_.symptoms(), flags_.use_tensorboard},
                 state_.iteration);
    const Progress progress("train", iterations_, state_.iteration);
    const HostReservation reservation(plan_.reserved_bytes);
    step_.recompute(plan_.recomputed);
    Loader loader(streams_, state_.iteration, iterations_, workers_);
    if (state_.evaluation_pending) evaluate_and_save(log);
    while (state_.iteration < iterations_ && !stops_early()) {
      take_step(loader, log);
      if (is_due(flags_.log_iters)) log.report_steps(state_.iteration);
      if (is_due(flags_.save_interval)) evaluate_and_save(log);
      progress.report(state_.iteration);
    }
    if (last_evaluation_failed_) {
      wait_for_ranks();  // The first may still be writing the report.
      throw Error(
          "training has finished and is saved, but its last evaluation failed, for the reason above. So {} does not "
          "cover it. Mend that, and add --resume_model auto.",
          kBestModelFolder);
    }
  }

 private:
  bool is_due(int64_t interval) const { return state_.iteration % interval == 0 || state_.iteration == iterations_; }

  /// Returns the checkpoint to resume from, or "".
  std::string take_folder() {
    std::string resumed = options_.resume_model;
    if (rank() == 0) {
      RunFolder& folder = folder_.emplace(options_.save_dir, flags_.keep_checkpoint_max);
      if (resumed == "auto") {
        resumed = folder.claim_latest(options_.overwrite);
      } else {
        folder.claim(resumed, options_.overwrite);
      }
    }
    return from_first_rank(resumed);
  }

  void start_afresh() {
    state_ = {.seed = options_.seed.value_or(0), .batch_size = batch_size_ * rank_count()};
    for (const std::string& file : pretrained_.files()) {
      if (folder_) folder_->protect(file);
    }
    step_.initialize(RandomKey(state_.seed));
    pretrained_.load_into(model_, train_.dataset->transforms().final_normalization(train_.dataset->facts().channels));
    step_.method().restart_average();
  }

  void resume(const Config& config) {
    state_ = load_checkpoint(resumed_, model_);
    saved_iteration_ = state_.iteration;
    if (state_.iteration >= iterations_ && options_.resume_model != "auto" && !state_.evaluation_pending) {
      throw InputError("{} has finished {} iterations, and the job has {}. Raise --iters to train on.", resumed_,
                       state_.iteration, iterations_);
    }
    try {
      step_.load_state(std::exchange(state_.tensors, {}));
    } catch (const InputError& error) {
      throw InputError("{}: {}", resumed_, error.what());
    }
    require_same_job(config);
    if (options_.seed.value_or(state_.seed) != state_.seed || batch_size_ * rank_count() != state_.batch_size) {
      log_warning("The checkpoint had seed {} and a global batch of {}. With others, the data order changes.",
                  state_.seed, state_.batch_size);
    }
    state_.seed = options_.seed.value_or(state_.seed);
    state_.batch_size = batch_size_ * rank_count();
    log_info("Resuming from {}, after iteration {} of {}.", resumed_, state_.iteration, iterations_);
    if (!flags_.kept.empty()) log_info("The run keeps its flags: {}.", join(flags_.kept));
    if (!job_.val_data.empty() && !state_.job.val_data.empty() && job_.val_data != state_.job.val_data) {
      log_info("The validation data has changed, so earlier scores do not count. The next evaluation sets a new best.");
      state_.best = {};
      state_.evaluations_since_best = 0;
    }
    resume_average(config["use_ema"]);
    for (size_t kind = 0; kind < evaluators_.size(); ++kind) recover_best(kind);
  }

  /// Another job may go on from a checkpoint, but not in its folder, where it would push the run's own out.
  void require_same_job(const Config& config) const {
    std::error_code elsewhere;
    if (!std::filesystem::equivalent(std::filesystem::path(resumed_) / "..", options_.save_dir, elsewhere)) return;
    if (const auto difference =
            state_.job.difference(config, train_.survey.marks, batch_size_ * rank_count() == state_.batch_size)) {
      throw InputError(
          "{} holds another job: {}. To go on from it in a folder of your own, use --resume_model {} with another "
          "--save_dir.",
          options_.save_dir, *difference, shell_word(resumed_));
    }
  }

  void resume_average(const Value& use_ema) {
    const std::string file = std::filesystem::path(resumed_) / kModelKinds[kAveraged].file;
    const bool is_stored = std::filesystem::exists(file);
    if (step_.method().average() == nullptr) {
      if (is_stored && use_ema.is_null())
        throw InputError(
            "{} has a moving average, which would end here. To go on with it, add --use_ema, or the teacher_decay that "
            "it had. To end it, add --opts use_ema=false.",
            resumed_);
    } else if (is_stored) {
      load_weights(*step_.method().average(), file);
    } else {
      log_info("The checkpoint has no moving average, so that starts from its weights.");
      step_.method().restart_average();
    }
  }

  void recover_best(size_t kind) {
    BestScore& best = state_.best[kind];
    if (best.iteration == 0 || !on_any_rank(folder_ && !folder_->recover_best(resumed_, state_, kind))) return;
    log_warning("The best {}, of iteration {} with an mIoU of {:.4f}, is gone. The next evaluation sets a new one.",
                kModelKinds[kind].title, best.iteration, best.miou);
    best = {};
  }

  bool stops_early() const {
    if (state_.evaluations_since_best < flags_.early_stop_intervals.value_or(INT64_MAX)) return false;
    log_info("Stopping early: mIoU has not risen in {} evaluations.", state_.evaluations_since_best);
    return true;
  }

  void take_step(Loader& loader, TrainLog& log) {
    const Stopwatch clock;
    StepResult result;
    double reader_seconds = 0;
    bool stopping = false;
    try {
      const std::vector<Batch> batches = loader.next();
      reader_seconds = clock.seconds();
      // After loading, so that a rank that hangs on a file is the one that the time-out names.
      stopping = on_any_rank(is_cancelled());
      if (!stopping) result = step_.run(batches, state_.iteration, RandomKey(state_.seed));
    } catch (const Error&) {
      rescue();
      throw;
    }
    if (stopping) {
      rescue();
      stop();
    }
    ++state_.iteration;
    if (is_due(flags_.log_iters) || is_due(flags_.save_interval)) require_finite_loss();
    log.add_step(result, clock.seconds(), reader_seconds);
  }

  [[noreturn]] static void stop() {
    wait_for_ranks();  // The first is still saving, and a rank that fails ends them all.
    throw Cancelled();
  }

  /// Saves the finished steps of a run that has to end.
  void rescue() {
    if (state_.iteration == saved_iteration_ || rank() != 0) return;
    step_.release_caches();
    try {
      require_finite_loss();
      for (const Module* network : step_.networks()) require_finite_weights(*network, state_.iteration);
      save();
      log_info("To go on, add --resume_model auto.");
    } catch (const Error& error) {
      log_warning("No checkpoint could be saved: {}", error.what());
    }
  }

  /// Waits for the device.
  void require_finite_loss() const {
    const auto step = step_.guard().first_bad_step();
    if (!step) return;
    std::vector<std::string> files;
    for (const Batches& stream : streams_) std::ranges::copy(stream.files_at(*step), std::back_inserter(files));
    throw Error(
        "the loss stopped being finite at iteration {}, on {}. Earlier checkpoints are intact. Try a lower "
        "learning_rate, or warmup_iters.",
        *step + 1, join(files, 24));
  }

  void evaluate_and_save(const TrainLog& log) {
    step_.release_caches();
    for (const Module* network : step_.networks()) {
      require_finite_weights(*network, state_.iteration);
      require_same_weights_on_all_ranks(*network);
    }
    std::vector<Evaluation> evaluations;
    for (size_t kind = 0; kind < evaluators_.size(); ++kind) {
      auto evaluation = try_to_evaluate(kind);
      if (!evaluation) break;
      evaluations.push_back(std::move(*evaluation));
    }
    last_evaluation_failed_ = evaluations.size() < evaluators_.size();
    const bool is_interrupted = last_evaluation_failed_ && on_any_rank(is_cancelled());
    // After the last step too, or a restart would find nothing left to do and report success.
    state_.evaluation_pending = is_interrupted || (last_evaluation_failed_ && state_.iteration == iterations_);
    if (!state_.evaluation_pending && !evaluations.empty()) keep_the_best(evaluations, log);
    if (rank() == 0) save();
    if (is_interrupted) stop();
    const std::string subject = fmt::format("{}, iteration {} of {}", options_.save_dir, state_.iteration, iterations_);
    const auto shown = evaluations.empty() ? std::nullopt : std::optional(std::move(evaluations[kTrained]));
    if (rank() == 0) refresh_report({model_.card, options_.save_dir, subject, shown});
    for (size_t kind = 0; kind < evaluations.size(); ++kind) {
      log_info("[EVAL] The {} with the best validation mIoU ({:.4f}) was saved at iter {}.", kModelKinds[kind].title,
               state_.best[kind].miou, state_.best[kind].iteration);
    }
  }

  std::optional<Evaluation> try_to_evaluate(size_t kind) {
    std::optional<EvaluationShare> share;
    std::optional<RocCurves> further;
    try {
      if (threshold_sample_) {
        log_info("The validation images are few, so {} for training help to tune the thresholds.",
                 threshold_sample_->size());
        further = on_threshold_sample_[kind].count_own_share().curves;
      }
      share = evaluators_[kind].count_own_share();
    } catch (const std::exception& error) {
      if (!is_cancelled())
        log_line(LogLevel::OwnWarning, fmt::format("The evaluation failed, and training goes on: {}", error.what()));
    }
    if (on_any_rank(!share) || !share) return std::nullopt;
    return evaluators_[kind].join_ranks(std::move(*share), std::move(further));
  }

  void keep_the_best(const std::vector<Evaluation>& evaluations, const TrainLog& log) {
    ++state_.evaluations_since_best;
    for (size_t kind = 0; kind < evaluations.size(); ++kind) {
      const Metrics& metrics = evaluations[kind].metrics;
      if (kind != kTrained) log_info("[EVAL] Of the {}:", kModelKinds[kind].title);
      log.report_evaluation(state_.iteration, metrics, kModelKinds[kind].key_prefix);
      keep_thresholds(models_[kind]->card, evaluations[kind].thresholds);
      if (metrics.miou <= state_.best[kind].miou) continue;
      state_.best[kind].miou = metrics.miou;
      state_.best[kind].iteration = state_.iteration;
      state_.evaluations_since_best = 0;
    }
  }

  /// Only for the files. The run's own evaluations stay without them, so no score has seen its threshold.
  void keep_thresholds(ModelCard& card, const std::vector<double>& thresholds) const {
    if (thresholds.empty()) return;
    card.test_config.set("thresholds", Value::numbers(thresholds));
    card.tuned_on =
        marks_of_images(*data_[kValSet].dataset) + (threshold_sample_ ? " " + marks_of_images(*threshold_sample_) : "");
    log_info(
        "[EVAL] The model stores the thresholds that give the true areas: [{:.3f}]. The scores above are without "
        "them.",
        fmt::join(thresholds, ", "));
  }

  void save() {
    TrainState state = state_;
    state.tensors = step_.state();
    state.validates = flags_.do_eval;
    // A checkpoint that only gets its pending evaluation stays that of the job which trained it.
    if (state_.iteration != saved_iteration_) {
      state.flags = flags_.to_json();
      state.job = {job_.settings, job_.train_data, state_.job.val_data};
    }
    if (folder_) log_info("Saved {}.", folder_->save({models_.begin(), models_.end()}, state));
    saved_iteration_ = state_.iteration;
  }

  const TrainOptions& options_;
  const RunFlags& flags_;
  int workers_;
  int64_t iterations_;
  Model model_;
  std::optional<RunFolder> folder_;  // The first rank's.
  std::string resumed_;
  Pretrained pretrained_;
  DataCheck data_;
  const CheckedSet& train_;
  TrainPlan plan_;
  TrainStep step_;
  std::vector<Batches> streams_;
  int64_t batch_size_;
  std::vector<Model*> models_;  // By kind, as are the evaluators.
  std::shared_ptr<const Dataset> threshold_sample_;
  std::deque<Evaluator> evaluators_, on_threshold_sample_;
  JobIdentity job_;
  TrainState state_;
  int64_t saved_iteration_ = 0;
  bool last_evaluation_failed_ = false;
};

/// People list cross-entropy and Dice to get their sum.
void explain_losses(const Value& types) {
  if (types.kind() != Value::Kind::List) return;
  std::vector<std::string> names;
  for (const Value& loss : types.as_list()) names.push_back(loss["type"].to_json());
  if (std::ranges::adjacent_find(names, std::not_equal_to()) == names.end()) return;
  log_info(
      "The losses {} go one to each of the model's outputs, of which only the first is used after training. To blend "
      "them on it, use {{type: MixedLoss, losses: [...], coef: [...]}}.",
      join(names));
}

/// The run would replace it, or take its own model for it when it resumes.
void require_teacher_elsewhere(const Value& teacher, const std::string& save_dir) {
  const std::string folder = run_folder_of(teacher.as_text());
  if (std::error_code absent; !folder.empty() && std::filesystem::equivalent(folder, save_dir, absent))
    teacher.fail("it lies in {}, where this run would go. Give the run another --save_dir.", save_dir);
}

void log_dry_run(const Config& config, const Resources& resources) {
  log_info("The config, with the place that each value comes from:\n{}", config.to_yaml());
  const InferenceOptions checked(config["test_config"]);
  plan_training_without_data(config, ModelCard::from_config(config), resources.device, resources.workers);
  log_info("The config is sound. Its data and pretrained weights were not looked at; dyseg check reads the data.");
}

}  // namespace

void run_training(const Config& config, const TrainOptions& options, const RunFlags& flags,
                  const Resources& resources) {
  if (flags.early_stop_intervals && !flags.do_eval) throw InputError("--early_stop_intervals needs --do_eval");
  explain_losses(config["loss"]["types"]);
  if (!config.teacher().is_null()) require_teacher_elsewhere(config.teacher(), options.save_dir);
  if (options.dry_run) return log_dry_run(config, resources);
  Trainer(config, options, flags, resources).run();
}

}  // namespace dyseg
