#include <algorithm>

#include <dyseg/data/images/cache/decoded_cache.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/plugin.h>
#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

Precision parse_precision(const std::string& text) {
  for (const Precision precision : {Precision::Fp32, Precision::Tf32, Precision::Bf16}) {
    if (text == name_of(precision)) return precision;
  }
  throw InputError("--precision must be fp32, tf32 or bf16, found '{}'", text);
}

GpuPath parse_path(const std::string& text) {
  if (text == "tuned") return GpuPath::Graphs;
  if (text == "eager") return GpuPath::Eager;
  if (text == "plain") return GpuPath::Plain;
  throw InputError("--gpu_path must be tuned, eager or plain, found '{}'", text);
}

std::vector<Override> overrides_of(const std::vector<std::string>& opts) {
  std::vector<Override> overrides;
  overrides.reserve(opts.size());
  for (const std::string& assignment : opts) overrides.push_back({assignment});
  return overrides;
}

}  // namespace

std::unique_lock<std::recursive_mutex> take_turn() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

Job::Job(const JobOptions& options) : Job(options, overrides_of(options.opts)) {}

Job::Job(const JobOptions& options, const std::vector<Override>& overrides) : options_(options) {
  for (const std::string& path : options.plugins) load_plugin(path);
  if (!options.config.empty()) config_.emplace(options.config, overrides);
}

Job::~Job() {
  clear_decoded_cache();
  set_thread_count(threads_before_);
  if (device_before_) configure(device_before_->first, device_before_->second);
}

const Config& Job::config() const {
  if (!config_) throw InputError("this job needs a config");
  return *config_;
}

void Job::check_options() const {
  constexpr int64_t kMostThreads = 1024;
  if (!config_ && !options_.opts.empty()) throw InputError("--opts changes a config, so it needs --config");
  if (std::max(options_.threads, options_.num_workers) > kMostThreads)
    throw InputError("--threads and --num_workers take at most {}", kMostThreads);
  if (options_.threads.value_or(1) < 1 || options_.num_workers.value_or(0) < 0)
    throw InputError("--threads takes at least 1, and --num_workers at least 0");
  if (options_.autotune && options_.deterministic)
    throw InputError("--autotune may choose another engine in each run, which --deterministic rules out");
  if (!options_.spill_dir.empty() && !find_spill_folder(options_.spill_dir, 0))
    throw InputError("--spill_dir: '{}' is not a folder on a disk that can be written", options_.spill_dir);
}

Device Job::start_device() {
  check_options();
  set_thread_count(static_cast<int>(options_.threads.value_or(default_thread_count())));
  const auto [device, description] = choose_device(options_.device);
  const int64_t on_gpus = sum_over_ranks({device == Device::cpu() ? 0 : 1})[0];
  if (on_gpus != 0 && on_gpus != rank_count())
    throw InputError("only {} of {} ranks have a GPU. Give each one, or use --device cpu.", on_gpus, rank_count());
  device_before_.emplace(device, options_of(device));
  ComputeOptions compute = compute_options(device, parse_path(options_.gpu_path));
  configure(device, compute);
  if (on_any_rank(!supports(device, compute.precision))) {  // Ranks on a mix of cards must still compute alike.
    compute.precision = Precision::Fp32;
    configure(device, compute);
  }
  limit_memory(device, {options_.memory_limit, options_.host_memory_limit});
  reset_decoded_cache({options_.spill_dir, options_.cache_size});
  device_description_ = description;
  return device;
}

Device Job::start_device_for_config(bool allows_meta) {
  const bool on_meta = allows_meta && options_.device == "meta";
  const Device device = on_meta ? Device::meta() : start_device();
  if (on_meta) configure(device, compute_options(device, parse_path(options_.gpu_path)));
  std::vector<Value> others{config()["loss"]};
  if (config_ && !config().teacher().is_null()) {
    config_->set_teacher_file(find_teacher_file(config().teacher()));
    others.push_back(card_of_teacher(config().teacher().as_text()).model);
  }
  suit(device, config()["model"], Value::list(others));
  return device;
}

void Job::suit(Device device, const Value& model, const Value& others) const {
  const bool on_gpu = device.kind == Device::Kind::Cuda;
  const ComputeOptions wanted = options_of(device);
  const ComputeOptions compute = allowed_by(device, {model, others}, wanted);
  configure(device, compute);
  if (options_.precision == "fp16")
    log_info("For fp16, dyseg takes bf16 on a GPU, which needs no loss scaling, and fp32 on the CPU.");
  log_info("Device: {}. Precision: {}.", device_description_, name_of(compute.precision));
  if (on_gpu && options_.precision.empty() && compute.precision == Precision::Tf32 && compute.path == wanted.path)
    log_info("--precision bf16 is faster, and takes less memory.");
  if (device == Device::cpu() && options_.precision.empty() && supports(device, Precision::Bf16) &&
      runs_tuned({model, others}))
    log_info("On this processor, --precision bf16 is faster for all but small models, and takes less memory.");
  if (on_gpu && compute.path != GpuPath::Plain && on_any_rank(!passes_path_check(device, compute, model))) {
    ComputeOptions plain = compute_options(device, GpuPath::Plain);
    plain.precision = compute.precision;
    configure(device, plain);
  }
  if (rank_count() > 1)
    log_info("Processes: {}, each with {}; {} on this machine.", rank_count(),
             on_gpu ? "a GPU of its own" : "its own CPU threads", local_rank_count());
}

ComputeOptions Job::compute_options(Device device, GpuPath path) const {
  if (options_.cudnn_norm && options_.fused_norm) throw InputError("--cudnn_norm and --fused_norm exclude each other");
  const Precision usual = device == Device::cpu() ? Precision::Fp32 : Precision::Tf32;
  const Precision half = device == Device::cpu() ? usual : Precision::Bf16;
  const std::string& wanted = options_.precision;
  return {.precision = wanted.empty()     ? usual
                       : wanted == "fp16" ? half
                                          : parse_precision(wanted),
          .deterministic = options_.deterministic,
          .autotune = options_.autotune,
          .fused_norm = options_.fused_norm || (path != GpuPath::Plain && !options_.cudnn_norm),
          .path = path};
}

void Job::go_on_with(Device device, const ComputeOptions& compute) {
  set_thread_count(threads_within_quota());
  device_before_.emplace(device, options_of(device));
  configure(device, compute);
}

int Job::workers() const {
  return static_cast<int>(options_.num_workers.value_or(std::clamp(thread_count() / 2, 1, 8)));
}

Model Job::load(const std::vector<std::string>& files, Device device) const {
  std::vector<Model> members;
  std::vector<Value> others;
  for (const std::string& file : files) {
    members.push_back(load_model(file, config_ ? &*config_ : nullptr, device));
    others.push_back(members.back().card.model);
  }
  suit(device, members[0].card.model, Value::list(others));
  for (size_t i = 0; i < files.size(); ++i) {
    log_info("There are {0}/{0} variables loaded into {1}, from {2}.", members[i].network->state().size(),
             members[i].card.model["type"].as_text(), files[i]);
  }
  return members.size() == 1 ? members[0] : Model(members, files);
}

InferenceOptions Job::inference_options(Value test_config, const ViewOptions& views) const {
  const auto lay_over = [&](const char* key, bool given, Value value, const char* its_switch) {
    if (!given) return;
    value.set_origin({"the command line", ""});
    test_config.set(key, std::move(value));
    if (test_config[its_switch].is_null() || !test_config[its_switch].as_boolean()) {
      throw InputError("--{} has no effect without --{}. Add that too.", key, its_switch);
    }
  };
  lay_over("is_slide", views.is_slide, Value::boolean(true), "is_slide");
  if (!views.crop_size.empty()) test_config.erase("stride");  // It was chosen for another window.
  lay_over("crop_size", !views.crop_size.empty(), Value::numbers(views.crop_size), "is_slide");
  lay_over("stride", !views.stride.empty(), Value::numbers(views.stride), "is_slide");
  if (views.aug_eval) {  // As in PaddleSeg, the switch puts the flags in the place of all three of the config's
                         // settings.
    for (const char* key : {"scales", "flip_horizontal", "flip_vertical"}) test_config.erase(key);
  }
  lay_over("aug_eval", views.aug_eval, Value::boolean(true), "aug_eval");
  lay_over("scales", !views.scales.empty(), Value::numbers(views.scales), "aug_eval");
  lay_over("flip_horizontal", views.flip_horizontal, Value::boolean(true), "aug_eval");
  lay_over("flip_vertical", views.flip_vertical, Value::boolean(true), "aug_eval");
  InferenceOptions options(test_config);
  options.auc_roc |= views.auc_roc;
  options.spill_dir = options_.spill_dir;
  return options;
}

}  // namespace dyseg
