#include <filesystem>
#include <optional>
#include <tuple>

#include <dyseg/data/datasets/class_table.h>
#include <dyseg/engine/weights/model_file.h>
#include <dyseg/engine/weights/transformer_weights.h>
#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

std::optional<fs::path> model_in(const fs::path& folder) {
  for (const char* name : {kModelFileName, "model.pdparams"}) {
    if (std::error_code ignored; fs::is_regular_file(folder / name, ignored)) return folder / name;
  }
  return std::nullopt;
}

/// Of what `find` gives for each folder inside `parent`, the file that was written last.
template <class Find>
std::optional<fs::path> newest_among(const fs::path& parent, const Find& find) {
  // Copied files can share a time. Then a longer, and next a later, name stands for a later iteration.
  const auto age = [](const fs::path& file) {
    return std::tuple(fs::last_write_time(file), file.native().size(), file);
  };
  std::optional<fs::path> newest;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    if (entry.path().filename().string().starts_with('.')) continue;  // Still being written.
    const auto file = find(entry.path());
    if (file && (!newest || age(*file) > age(*newest))) newest = file;
  }
  return newest;
}

std::optional<fs::path> model_of_run(const fs::path& save_dir) {
  if (auto best = model_in(save_dir / kBestModelFolder)) return best;
  return newest_among(save_dir, model_in);
}

void load_file_content(Model& model, WeightFile file, const std::string& path) {
  const bool describes_model = ModelCard::is_in(file.metadata, path);
  if (!describes_model) {
    file.tensors = in_own_form({std::move(file.tensors), {}, file.is_from_paddle}, model.network->state());
    model.network->adapt_stored(file.tensors);
  }
  load_strictly(*model.network, std::move(file.tensors), model.device, path);
  if (!describes_model) return;
  const ModelCard stored = ModelCard::from_metadata(file.metadata, path);
  warn_of_other_data(stored, model.card, path);
  const std::string trained_as = stored.model.to_json();
  if (trained_as != model.card.model.to_json())
    log_warning("{} was trained with other model options: {}", path, trained_as);
}

}  // namespace

void warn_of_other_data(const ModelCard& stored, const ModelCard& wanted, const std::string& path) {
  if (stored.range != wanted.range)
    log_warning("{} was trained with value_range {}, but the config has {}.", path, stored.range.to_json(),
                wanted.range.to_json());
  if (stored.class_names.size() != wanted.class_names.size()) return;  // Then its classifier is not used.
  if (const auto warning = class_disagreement(stored.class_names, path, wanted.class_names, "the config's data"))
    log_warning("{}", *warning);
}

Model::Model(ModelCard description, Device where)
    : card(std::move(description)), network(build<SegmentationModel>(card.model)), twin(network), device(where) {
  if (device == Device::meta()) return;
  twin = build<SegmentationModel>(card.model);
  twin->set_training(false);
}

std::vector<std::pair<Tensor, Tensor>> paired_weights(const Module& twin, const Module& network) {
  const NamedTensors values = network.state();
  std::vector<std::pair<Tensor, Tensor>> pairs;
  for (const auto& [name, stand_in] : twin.state()) pairs.emplace_back(stand_in, values.at(name));
  return pairs;
}

std::string find_model_file(const std::string& given) {
  if (fs::is_regular_file(given)) return given;
  auto file = model_in(given);
  if (!file) file = model_of_run(given);
  if (!file) file = newest_among(given, model_of_run);
  if (!file) throw InputError("there is no model at or under '{}'. Train one, or name one with --model_path.", given);
  return *file;
}

void save_model(const Model& model, const std::string& path) {
  write_safetensors(path, {model.network->state(), model.card.to_metadata()});
}

void load_weights(Model& model, const std::string& path) { load_file_content(model, read_weights(path), path); }

Model load_model(const std::string& path, const Config* config, Device device) {
  const size_t bytes = InputFile(path).size();
  if (const MemoryOutlook outlook(device, {bytes, device == Device::cpu() ? 0 : bytes}); !outlook.fits()) {
    throw InputError("{}: its weights alone would take {}. It needs more than {}.", path, outlook.describe(),
                     outlook.least_limits());
  }
  WeightFile file = read_weights(path);
  Model model(config == nullptr ? ModelCard::from_metadata(file.metadata, path) : ModelCard::from_config(*config),
              device);
  load_file_content(model, std::move(file), path);
  model.network->set_training(false);
  return model;
}

}  // namespace dyseg
