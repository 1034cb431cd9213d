// Trains, evaluates, exports and prepares data from a program, as the commands do.
//
// Jobs and Predictors take turns, because each plans with all of the memory. None writes to the console, handles a
// signal or ends the process. Failures are Errors.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dyseg/framework/error.h>

namespace dyseg {

struct JobProgress {
  std::string_view task;  ///< "train", "eval", "tiles" and others. One may run inside another.
  int64_t done, total;
};

/// The fields are the flags of the same names.
struct JobOptions {
  std::string config = {};
  std::vector<std::string> opts = {}, plugins = {};
  std::string device = "auto", precision = {}, gpu_path = "tuned";
  std::optional<int64_t> threads = {}, num_workers = {};
  /// In bytes. They are the whole process's, and hold until the next job or Predictor sets its own.
  std::optional<size_t> memory_limit = {}, host_memory_limit = {};
  std::string spill_dir = {};
  std::optional<size_t> cache_size = {};  ///< In bytes, on the disk.
  bool deterministic = false, autotune = false, cudnn_norm = false, fused_norm = false;

  // Both are called on the job's own thread.
  /// When a task starts, and after each of its steps.
  std::function<void(const JobProgress&)> on_progress = nullptr;
  /// Once it says true, the job throws Cancelled. Training first saves a checkpoint.
  std::function<bool()> is_cancelled = nullptr;
};

class Cancelled : public Error {
 public:
  Cancelled() : Error("interrupted") {}
};

/// A resumed run keeps what it was started with, as far as that is not given again.
struct TrainOptions {
  std::string save_dir = "output";
  std::optional<int64_t> save_interval = {};  ///< By default the config's, else 1000, or less if a short run validates.
  std::optional<int64_t> log_iters = {};      ///< By default 10.
  std::optional<int64_t> keep_checkpoint_max = {};  ///< By default 5.
  bool do_eval = false;
  bool use_tensorboard = false;
  std::string resume_model = {};  ///< A checkpoint, or "auto" for the latest in save_dir if there is one.
  bool overwrite = false;
  std::optional<int64_t> early_stop_intervals = {};
  std::optional<int64_t> seed = {};  ///< By default 0, or the resumed run's.
  /// In the place of the config's.
  std::optional<int64_t> iters = {}, batch_size = {};
  std::optional<double> learning_rate = {};
  std::optional<int64_t> accumulate_steps = {};
  bool use_ema = false;
  bool dry_run = false;  ///< Only logs the config and the memory plan.
  /// A stored model to learn from too, and a list or a folder of images on which to do so.
  std::string teacher = {}, unlabeled = {};
  std::optional<int64_t> fold = {};  ///< Of a config with folds, from 1. By default all.
};

void train(const JobOptions& job, const TrainOptions& options = {});

/// Laid over the config's `test_config`.
struct ViewOptions {
  bool is_slide = false, aug_eval = false, flip_horizontal = false, flip_vertical = false;
  std::vector<double> crop_size = {}, stride = {}, scales = {};
  bool auc_roc = false;
};

struct EvaluateOptions {
  std::string model_path = "output";
  std::string json = {}, report = {};
  ViewOptions views = {};
  std::vector<std::string> more_model_paths = {};  ///< With these it is an ensemble.
  std::string csv = {};
  bool shape_scores = false;
  std::optional<double> surface_tolerance = {};
};

struct Scores {
  double miou, accuracy, kappa, dice;
  std::vector<std::string> class_names;
  std::vector<double> class_iou;  ///< NaN for a class that is neither labelled nor predicted.
  std::optional<double> auc_roc = {};
  std::map<std::string, double> of_task = {};  ///< Scores that a plugin's task has of its own.
  /// Means over the images or volumes, by the keys of `eval --json`, such as "dice_by_image": one for each class.
  std::map<std::string, std::vector<double>> by_image = {};
};

Scores evaluate(const JobOptions& job, const EvaluateOptions& options = {});

struct InferOptions {
  std::vector<std::string> images = {};  ///< Or stacks, videos, folders and lists.
  std::string model_path = "output";
  std::vector<std::string> more_model_paths = {};
  std::string save_dir = "output/result";
  bool save_logits = false, save_probabilities = false, save_areas = false, save_objects = false, save_masks = false;
  std::string format = {};
  double tolerance = 0;
  int64_t min_area = 0;
  std::vector<double> custom_color = {};
  std::string encoding = {};
  bool use_multilabel = false;
  ViewOptions views = {};
};

/// It goes on past files that cannot be read, and then throws InputError.
void infer(const JobOptions& job, const InferOptions& options);

struct ExportOptions {
  std::vector<int64_t> input_shape = {};  ///< Batch, channels, height and width. Without them, any size will do.
  std::string output_op = {};             ///< argmax, softmax or none. By default it gives logits and labels.
  std::string dtype = "float32";          ///< Or float16 for the weights, or int8.
  int64_t calibration_images = 64;
};

/// Only int8 needs a config, for its training set.
void export_onnx(const JobOptions& job, const std::string& model_path, const std::string& output,
                 const ExportOptions& options = {});

struct CheckOptions {
  std::string save_dir = "output/check", json = {};
};

/// Decodes a config's data and plans its job. Returns the counts as JSON, or throws InputError with every fault.
std::string check_data(const JobOptions& job, const CheckOptions& options = {});

struct InitOptions {
  std::string folder;
  std::string images = {}, masks = {};  ///< By default, folders with the usual names inside `folder`.
  int64_t val_percent = 20;
  int64_t seed = 0;
  std::optional<double> threshold = {};
  std::string encoding = {};
  std::string preset = {};  ///< fast or accurate.
  std::optional<double> minutes = {};
  int64_t folds = 1;
  std::string label_field = {};
  std::string device = "auto";  ///< That training will use, and so `threads`.
  std::optional<int64_t> threads = {};
};

struct InitResult {
  std::string config;
  int64_t train, val, test, unlabeled;  ///< Lines in each list.
  double minutes;                       ///< That training will take; NaN if that could not be measured.
};

/// Pairs images and masks by name, splits them, and writes train.txt, val.txt, config.yml and perhaps test.txt and
/// unlabeled.txt into the folder. It fetches the weights that the config names, and times a few steps.
InitResult init_dataset(const InitOptions& options);

/// Gets every line of the log, from any thread, one at a time. Without one, warnings go to standard error.
void set_message_handler(std::function<void(bool is_warning, const std::string& text)> handler);

}  // namespace dyseg
