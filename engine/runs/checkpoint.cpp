#include <filesystem>

#include <dyseg/engine/runs/checkpoint.h>
#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/support/output_folder.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

constexpr const char* kStateFileName = "train_state.safetensors";
constexpr const char* kFormat = "dyseg.train_state";

std::string checksum_of_text(const std::string& text) {
  FileSum sum;
  sum.add(text);
  return fmt::format("{:08x}", sum.crc);
}

Metadata to_metadata(const TrainState& state) {
  Metadata metadata{{"format", kFormat},
                    {"format_version", std::to_string(TrainState::kFormatVersion)},
                    {"iteration", std::to_string(state.iteration)},
                    {"seed", std::to_string(state.seed)},
                    {"batch_size", std::to_string(state.batch_size)},
                    {"evaluations_since_best", std::to_string(state.evaluations_since_best)},
                    {"evaluation_pending", state.evaluation_pending ? "true" : "false"},
                    {"validates", state.validates ? "true" : "false"},
                    {"flags", state.flags},
                    {"flags_checksum", checksum_of_text(state.flags)},
                    {"settings", state.job.settings},
                    {"train_data", state.job.train_data},
                    {"val_data", state.job.val_data}};
  for (size_t kind = 0; kind < kModelKinds.size(); ++kind) {
    const BestScore& best = state.best[kind];
    if (kind != kTrained && best.iteration == 0) continue;
    const std::string prefix = kModelKinds[kind].key_prefix;
    metadata.insert({{prefix + "best_miou", fmt::format("{}", best.miou)},
                     {prefix + "best_iteration", std::to_string(best.iteration)},
                     {prefix + "best_checksum", best.checksum}});
  }
  return metadata;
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
  WeightFile file = read_intact(path);
  check_format(file.metadata, kFormat, TrainState::kFormatVersion, path);
  const auto entry = [&](const std::string& key) {
    Value value = Value::text(file.metadata[key]);
    value.set_origin({fmt::format("{} ({})", path, key), ""});
    return value;
  };
  const auto best_of = [&](size_t kind) -> BestScore {
    const std::string prefix = kModelKinds[kind].key_prefix;
    if (kind != kTrained && !file.metadata.contains(prefix + "best_miou")) return {};
    return {entry(prefix + "best_miou").as_number(), entry(prefix + "best_iteration").as_integer(),
            file.metadata[prefix + "best_checksum"]};
  };
  load_weights(model, fs::path(folder) / kModelFileName);
  if (entry("iteration").as_integer() < 0) entry("iteration").fail("must not be negative");
  return {entry("iteration").as_integer(),
          entry("seed").as_integer(),
          entry("batch_size").as_integer(),
          {best_of(kTrained), best_of(kAveraged)},
          entry("evaluations_since_best").as_integer(),
          entry("evaluation_pending").as_boolean(),
          std::move(file.tensors),
          file.metadata["validates"] == "true",
          file.metadata["flags"],
          {file.metadata["settings"], file.metadata["train_data"], file.metadata["val_data"]}};
}

std::string damage_of_checkpoint(const std::string& folder) {
  try {
    for (const char* name : {kStateFileName, kModelFileName}) read_intact(fs::path(folder) / name);
    if (const fs::path averaged = fs::path(folder) / kModelKinds[kAveraged].file; fs::exists(averaged))
      read_intact(averaged);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

Metadata state_metadata(const std::string& folder) {
  try {
    return read_safetensors_metadata(fs::path(folder) / kStateFileName);
  } catch (const InputError&) {
    return {};
  }
}

bool has_sound_flags(const Metadata& state) {
  return state.contains("flags") && state.contains("flags_checksum") && !state.at("flags").empty() &&
         state.at("flags_checksum") == checksum_of_text(state.at("flags"));
}

void write_train_state(const std::string& folder, const TrainState& state) {
  write_sealed(fs::path(folder) / kStateFileName, {state.tensors, to_metadata(state)});
}

}  // namespace dyseg
