#include "shared_flags.h"

#include <algorithm>

#include <dyseg/data/planes/spool.h>
#include <dyseg/engine/jobs/path_check.h>
#include <dyseg/framework/backend/device_state.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/plugin.h>
#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg::cli {
namespace {

std::optional<size_t> parse_limit(const char* flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  const auto bytes = parse_bytes(text);
  if (!bytes) throw InputError("{}: expected a size such as 2GiB or 500MB, found '{}'", flag, text);
  return bytes;
}

Precision parse_precision(const std::string& text, Device device) {
  if (text.empty()) return device == Device::cpu() ? Precision::Fp32 : Precision::Tf32;
  for (const Precision precision : {Precision::Fp32, Precision::Tf32, Precision::Bf16}) {
    if (text == name_of(precision)) return precision;
  }
  throw InputError("--precision must be fp32, tf32 or bf16, found '{}'.{}", text,
                   text == "fp16" ? " Use bf16, which needs no loss scaling." : "");
}

GpuPath parse_path(const std::string& text) {
  if (text == "tuned") return GpuPath::Graphs;
  if (text == "eager") return GpuPath::Eager;
  if (text == "plain") return GpuPath::Plain;
  throw InputError("--gpu_path must be tuned, eager or plain, found '{}'", text);
}

}  // namespace

Flag PluginFlag::declare() {
  return {.name = "--plugin",
          .target = &paths_,
          .help = "A library with more ops and components; may be repeated",
          .one_at_a_time = true};
}

void PluginFlag::load() const {
  for (const std::string& path : paths_) load_plugin(path);
}

void JobFlags::declare(std::vector<Flag>& flags, bool config_required) {
  flags.insert(flags.begin(),
               {.name = "--config", .target = &config_, .help = "The job's YAML file", .required = config_required});
  flags.insert(
      flags.end(),
      {{"--opts", &opts_, "Changes to the config: model.dropout_prob=0.2 loss.coef.1=0.5"},
       plugins_.declare(),
       {"--device", &device_, "auto, cpu, cuda or cuda:N"},
       {"--threads", &threads_, "CPU threads for the model; by default one for each core that it may use", 1},
       {"--memory_limit", &memory_limit_,
        "The most resident memory, or GPU memory, such as 2GiB; by default what is free"},
       {"--host_memory_limit", &host_memory_limit_, "The most resident memory beside a GPU"},
       {"--spill_dir", &spill_dir_, "A folder on a disk, for large images' temporary files"},
       {"--precision", &precision_, "fp32, tf32 or bf16; by default tf32 on a GPU"},
       {"--deterministic", &compute_.deterministic, "On a GPU, use only convolutions that repeat bit for bit"},
       {"--autotune", &compute_.autotune, "On a GPU, time cuDNN's engines even for work that does not repeat"},
       {"--gpu_path", &gpu_path_, "tuned; eager, which is tuned without CUDA graphs; or plain"},
       {"--cudnn_norm", &cudnn_norm_, "On a GPU, use cuDNN's batch norm and ReLU, as the plain path does"},
       {"--fused_norm", &compute_.fused_norm, "On a GPU, use dyseg's batch norm and ReLU, as the tuned path does"},
       {"--timeout", &timeout_, "Seconds that ranks wait for each other", 1}});
}

Flag JobFlags::workers_flag() {
  return {"--num_workers", &workers_, "Threads that load data; by default half the cores, up to 8", 0};
}

Config JobFlags::config(std::vector<Override> earlier) const {
  for (const std::string& assignment : opts_) earlier.push_back({assignment});
  plugins_.load();
  return Config(config_, earlier);
}

std::optional<Config> JobFlags::config_if_given() const {
  if (!config_.empty()) return config();
  plugins_.load();
  return std::nullopt;
}

Device JobFlags::start_device() const {
  constexpr int64_t kMostThreads = 1024;
  if (config_.empty() && !opts_.empty()) throw InputError("--opts changes a config, so it needs --config");
  if (std::max(threads_, workers_) > kMostThreads)
    throw InputError("--threads and --num_workers take at most {}", kMostThreads);
  if (compute_.autotune && compute_.deterministic)
    throw InputError("--autotune may choose another engine in each run, which --deterministic rules out");
  if (!spill_dir_.empty() && !find_spill_folder(spill_dir_, 0))
    throw InputError("--spill_dir: '{}' is not a folder on a disk that can be written", spill_dir_);
  const MemoryLimits limits{parse_limit("--memory_limit", memory_limit_),
                            parse_limit("--host_memory_limit", host_memory_limit_)};

  join_ranks(static_cast<double>(timeout_));
  set_thread_count(static_cast<int>(threads_.value_or(default_thread_count())));
  const auto [device, description] = choose_device(device_);
  const int64_t on_gpus = sum_over_ranks({device == Device::cpu() ? 0 : 1})[0];
  if (on_gpus != 0 && on_gpus != rank_count())
    throw InputError("only {} of {} ranks have a GPU. Give each one, or use --device cpu.", on_gpus, rank_count());
  ComputeOptions compute = compute_options(device, parse_path(gpu_path_));
  configure(device, compute);
  if (on_any_rank(!supports(device, compute.precision))) {  // Ranks on a mix of cards must still compute alike.
    compute.precision = Precision::Fp32;
    configure(device, compute);
  }
  limit_memory(device, limits);
  log_info("Device: {}. Precision: {}.", description, name_of(compute.precision));
  if (on_gpus > 0 && precision_.empty() && compute.precision == Precision::Tf32)
    log_info("--precision bf16 is faster, and takes less memory.");
  if (on_gpus > 0 && compute.path != GpuPath::Plain && on_any_rank(!passes_path_check(device, compute))) {
    ComputeOptions plain = compute_options(device, GpuPath::Plain);
    plain.precision = compute.precision;
    configure(device, plain);
  }
  if (rank_count() > 1)
    log_info("Processes: {}, each with {}; {} on this machine.", rank_count(),
             on_gpus > 0 ? "a GPU of its own" : "its own CPU threads", local_rank_count());
  return device;
}

Device JobFlags::start_device_or_meta() const {
  if (device_ != "meta") return start_device();
  configure(Device::meta(), compute_options(Device::meta(), parse_path(gpu_path_)));
  return Device::meta();
}

ComputeOptions JobFlags::compute_options(Device device, GpuPath path) const {
  if (cudnn_norm_ && compute_.fused_norm) throw InputError("--cudnn_norm and --fused_norm exclude each other");
  ComputeOptions compute = compute_;
  compute.path = path;
  compute.fused_norm = compute_.fused_norm || (path != GpuPath::Plain && !cudnn_norm_);
  compute.precision = parse_precision(precision_, device);
  return compute;
}

int JobFlags::workers() const { return static_cast<int>(workers_.value_or(std::clamp(thread_count() / 2, 1, 8))); }

Flag model_path_flag(std::string& path) {
  return {"--model_path", &path, "A model file, its folder, or a save_dir (its best model, else its newest)"};
}

Model load_and_report(const std::string& file, const std::optional<Config>& config, Device device) {
  Model model = load_model(file, config ? &*config : nullptr, device);
  log_info("There are {0}/{0} variables loaded into {1}, from {2}.", model.network->state().size(),
           model.card.model["type"].as_text(), file);
  return model;
}

void InferenceFlags::declare(std::vector<Flag>& flags) {
  flags.insert(flags.end(),
               {model_path_flag(model_path_),
                {"--is_slide", &is_slide_, "Run on overlapping windows"},
                {.name = "--crop_size", .target = &crop_size_, .help = "The window's width and height", .count = 2},
                {.name = "--stride",
                 .target = &stride_,
                 .help = "Its step across and down; by default two thirds of it",
                 .count = 2},
                {"--aug_eval,--aug_pred", &augment_, "Average the logits over --scales and the flips"},
                {"--scales", &scales_, "Such as 0.75 1.0 1.25"},
                {"--flip_horizontal", &flip_horizontal_, "Also run mirrored left to right"},
                {"--flip_vertical", &flip_vertical_, "Also run mirrored top to bottom"}});
}

InferenceOptions InferenceFlags::options(Value test_config, const JobFlags& job) const {
  const auto lay_over = [&](const char* key, bool given, Value value, const char* its_switch) {
    if (!given) return;
    value.set_origin({"the command line", ""});
    test_config.set(key, std::move(value));
    if (test_config[its_switch].is_null() || !test_config[its_switch].as_boolean()) {
      throw InputError("--{} has no effect without --{}. Add that too.", key, its_switch);
    }
  };
  lay_over("is_slide", is_slide_, Value::boolean(true), "is_slide");
  if (!crop_size_.empty()) test_config.erase("stride");  // It was chosen for another window.
  lay_over("crop_size", !crop_size_.empty(), Value::numbers(crop_size_), "is_slide");
  lay_over("stride", !stride_.empty(), Value::numbers(stride_), "is_slide");
  if (augment_) {  // As in PaddleSeg, the switch puts the flags in the place of all three of the config's settings.
    for (const char* key : {"scales", "flip_horizontal", "flip_vertical"}) test_config.erase(key);
  }
  lay_over("aug_eval", augment_, Value::boolean(true), "aug_eval");
  lay_over("scales", !scales_.empty(), Value::numbers(scales_), "aug_eval");
  lay_over("flip_horizontal", flip_horizontal_, Value::boolean(true), "aug_eval");
  lay_over("flip_vertical", flip_vertical_, Value::boolean(true), "aug_eval");
  InferenceOptions options(test_config);
  options.spill_dir = job.spill_dir();
  return options;
}

}  // namespace dyseg::cli
