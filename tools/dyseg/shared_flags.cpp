#include "shared_flags.h"

#include <dyseg/framework/plugin.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

#include "console.h"

namespace dyseg::cli {
namespace {

std::optional<size_t> parse_limit(const char* flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  const auto bytes = parse_bytes(text);
  if (!bytes) throw InputError("{}: expected a size such as 2GiB or 500MB, found '{}'", flag, text);
  return bytes;
}

}  // namespace

Flag plugin_flag(std::vector<std::string>& paths) {
  return {.name = "--plugin",
          .target = &paths,
          .help = "A library or a Python file with more ops and components; may be repeated",
          .one_at_a_time = true};
}

Flag model_path_flag(std::string& path) {
  return {"--model_path", &path, "A model file, its folder, or a save_dir (its best model, else its newest)"};
}

Flag ModelPaths::flag() {
  return {.name = "--model_path",
          .target = &paths_,
          .help =
              "A model file, its folder, or a save_dir (its best model, else its newest); by default output. Repeat it "
              "for an ensemble",
          .one_at_a_time = true};
}

Flag encoding_flag(std::string& name) {
  return {"--encoding", &name, "Of text files, such as windows-1252 or gbk; by default UTF-8"};
}

void declare_view_flags(std::vector<Flag>& flags, ViewOptions& views) {
  flags.insert(
      flags.end(),
      {{"--is_slide", &views.is_slide, "Run on overlapping windows"},
       {.name = "--crop_size", .target = &views.crop_size, .help = "The window's width and height", .count = 2},
       {.name = "--stride",
        .target = &views.stride,
        .help = "Its step across and down; by default two thirds of it",
        .count = 2},
       {"--aug_eval,--aug_pred", &views.aug_eval, "Average the logits over --scales and the flips"},
       {"--scales", &views.scales, "Such as 0.75 1.0 1.25"},
       {"--flip_horizontal", &views.flip_horizontal, "Also run mirrored left to right"},
       {"--flip_vertical", &views.flip_vertical, "Also run mirrored top to bottom"}});
}

void JobFlags::declare(std::vector<Flag>& flags, bool config_required) {
  flags.insert(
      flags.begin(),
      {.name = "--config", .target = &options_.config, .help = "The job's YAML file", .required = config_required});
  flags.insert(
      flags.end(),
      {{"--opts", &options_.opts, "Changes to the config: model.dropout_prob=0.2 loss.coef.1=0.5"},
       plugin_flag(options_.plugins),
       {"--device", &options_.device, "auto, cpu, cuda or cuda:N"},
       {"--threads", &options_.threads, "CPU threads for the model; by default one for each core that it may use", 1},
       {"--memory_limit", &memory_limit_,
        "The most resident memory, or GPU memory, such as 2GiB; by default what is free"},
       {"--host_memory_limit", &host_memory_limit_, "The most resident memory beside a GPU"},
       {"--spill_dir", &options_.spill_dir, "A folder on a disk, for large images' temporary files"},
       {"--cache_size", &cache_size_,
        "The most that decoded scenes and volumes take there; by default half of the free disk, up to 64GiB"},
       {"--precision", &options_.precision, "fp32, tf32 or bf16 (fp16 stands for that); by default tf32 on a GPU"},
       {"--deterministic", &options_.deterministic, "On a GPU, use only convolutions that repeat bit for bit"},
       {"--autotune", &options_.autotune, "On a GPU, time cuDNN's engines even for work that does not repeat"},
       {"--gpu_path", &options_.gpu_path, "tuned; eager, which is tuned without CUDA graphs; or plain"},
       {"--cudnn_norm", &options_.cudnn_norm, "On a GPU, use cuDNN's batch norm and ReLU, as the plain path does"},
       {"--fused_norm", &options_.fused_norm, "On a GPU, use dyseg's batch norm and ReLU, as the tuned path does"},
       {"--timeout", &timeout_, "Seconds that ranks wait for each other", 1}});
}

Flag JobFlags::workers_flag() {
  return {"--num_workers", &options_.num_workers, "Threads that load data; by default half the cores, up to 8", 0};
}

void JobFlags::declare_paddleseg_flags(std::vector<Flag>& flags) {
  flags.insert(flags.end(),
               {{"--use_multilabel", &use_multilabel_, "Classes may overlap; labels and masks have a plane for each"},
                {"--device_id", &device_id_, "The same as --device cuda:N", 0},
                {"--data_format", &data_format_, "Has no effect"}});
}

const JobOptions& JobFlags::start() {
  if (use_multilabel_ && !options_.config.empty()) options_.opts.emplace_back("test_config.use_multilabel=true");
  // As in PaddleSeg, it means nothing beside the CPU.
  if (device_id_ &&
      (options_.device == "gpu" || options_.device == "cuda" || (options_.device == "auto" && *device_id_ > 0))) {
    options_.device = fmt::format("cuda:{}", *device_id_);
  } else if (device_id_) {
    log_info("--device_id has no effect beside --device {}.", options_.device);
  }
  options_.memory_limit = parse_limit("--memory_limit", memory_limit_);
  options_.host_memory_limit = parse_limit("--host_memory_limit", host_memory_limit_);
  options_.cache_size = parse_limit("--cache_size", cache_size_);
  options_.on_progress = [](const JobProgress& progress) {
    if (progress.task == "train") catch_stop_signals();  // Before that there is nothing to save.
    show_progress(progress);
  };
  options_.is_cancelled = stop_is_requested;
  // One in Python starts the program again, which ranks that have met could not.
  for (const std::string& path : options_.plugins) load_plugin(path);
  join_ranks(static_cast<double>(timeout_));
  if (!data_format_.empty()) log_info("--data_format has no effect: dyseg chooses the layout.");
  return options_;
}

}  // namespace dyseg::cli
