#include <filesystem>

#include <dyseg/engine/checkpoint.h>
#include <dyseg/framework/files.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

constexpr const char* kStateFileName = "train_state.safetensors";
constexpr const char* kFormat = "dyseg.train_state";

Metadata to_metadata(const TrainState& state) {
  return {{"format", kFormat},
          {"format_version", std::to_string(TrainState::kFormatVersion)},
          {"iteration", std::to_string(state.iteration)},
          {"seed", std::to_string(state.seed)},
          {"batch_size", std::to_string(state.batch_size)},
          {"best_miou", fmt::format("{}", state.best_miou)},
          {"best_iteration", std::to_string(state.best_iteration)}};
}

}  // namespace

TrainState load_checkpoint(const std::string& folder, Model& model) {
  const std::string path = fs::path(folder) / kStateFileName;
  if (!fs::exists(path)) {
    throw InputError(
        "{} does not exist. --resume_model takes a folder such as output/iter_1000. To start a new run from "
        "weights alone, set model.pretrained.",
        path);
  }
  WeightFile file = read_safetensors(path);
  check_format(file.metadata, kFormat, TrainState::kFormatVersion, path);
  const auto entry = [&](const char* key) {
    Value value = Value::text(file.metadata[key]);
    value.set_origin({fmt::format("{} ({})", path, key), ""});
    return value;
  };
  load_weights(model, fs::path(folder) / kModelFileName);
  if (entry("iteration").as_integer() < 0) entry("iteration").fail("must not be negative");
  return {entry("iteration").as_integer(), entry("seed").as_integer(),           entry("batch_size").as_integer(),
          entry("best_miou").as_number(),  entry("best_iteration").as_integer(), std::move(file.tensors)};
}

CheckpointWriter::CheckpointWriter(std::string save_dir, int64_t keep) : save_dir_(std::move(save_dir)), keep_(keep) {}

std::string CheckpointWriter::save(const Model& model, const TrainState& state) {
  const fs::path staged = fs::path(save_dir_) / ".staging";
  const fs::path target = fs::path(save_dir_) / fmt::format("iter_{}", state.iteration);
  fs::remove_all(staged);
  save_model(model, staged / kModelFileName);
  write_safetensors(staged / kStateFileName, {state.tensors, to_metadata(state)});
  replace_folder(staged, target);

  written_.push_back(target);
  if (keep_ > 0 && std::ssize(written_) > keep_) {
    std::error_code ignored;                        // The user may have moved it.
    fs::rename(written_.front(), staged, ignored);  // So that no half-deleted checkpoint is ever seen.
    fs::remove_all(staged);
    written_.pop_front();
  }
  return target;
}

void CheckpointWriter::save_best(const Model& model) const {
  save_model(model, fs::path(save_dir_) / kBestModelFolder / kModelFileName);
}

}  // namespace dyseg
