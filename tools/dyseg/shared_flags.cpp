#include "shared_flags.h"

#include <algorithm>

#include <dyseg/framework/log.h>
#include <dyseg/framework/text.h>

namespace dyseg::cli {

void JobFlags::declare(std::vector<Flag>& flags, bool config_required) {
  flags.insert(flags.begin(),
               {.name = "--config", .target = &config_, .help = "The job's YAML file", .required = config_required});
  flags.insert(flags.end(),
               {{"--opts", &opts_, "Changes to the config: model.dropout_prob=0.2 loss.coef.1=0.5"},
                {"--device", &device_, "auto, cpu, cuda or cuda:N"},
                {"--threads", &threads_, "CPU threads for the model; by default one per core", 1},
                {"--memory_limit", &memory_limit_, "The most memory for tensors on the device, such as 2GiB"}});
}

Flag JobFlags::workers_flag() {
  return {"--num_workers", &workers_, "Threads that load data; by default half the cores, up to 8", 0};
}

Config JobFlags::config(std::vector<Override> earlier) const {
  for (const std::string& assignment : opts_) earlier.push_back({assignment});
  return Config(config_, earlier);
}

Device JobFlags::start_device() const {
  constexpr int64_t kMostThreads = 1024;
  if (!has_config() && !opts_.empty()) throw InputError("--opts changes a config, so it needs --config");
  if (std::max(threads_, workers_) > kMostThreads)
    throw InputError("--threads and --num_workers take at most {}", kMostThreads);
  const auto limit = parse_bytes(memory_limit_);
  if (!memory_limit_.empty() && !limit)
    throw InputError("--memory_limit: expected a size such as 2GiB or 500MB, found '{}'", memory_limit_);
  if (threads_) set_thread_count(static_cast<int>(*threads_));
  const DeviceChoice choice = choose_device(device_);
  if (limit) set_memory_limit(choice.device, *limit);
  log_info("Device: {}.", choice.description);
  return choice.device;
}

int JobFlags::workers() const { return static_cast<int>(workers_.value_or(std::clamp(thread_count() / 2, 1, 8))); }

void InferenceFlags::declare(std::vector<Flag>& flags) {
  flags.insert(
      flags.end(),
      {{"--model_path", &model_path_, "A model file, its folder, or a save_dir (its best model, else its newest)"},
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

InferenceOptions InferenceFlags::options(Value test_config) const {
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
  return InferenceOptions(test_config);
}

}  // namespace dyseg::cli
