#include <optional>

#include <fmt/format.h>

#include <dyseg/data/datasets/accepted.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/config/model_card.h>
#include <dyseg/engine/weights/foreign_weights.h>
#include <dyseg/engine/weights/model_file.h>
#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

/// Returns the file's own card, if it has one.
std::optional<ModelCard> load_file_content(Model& model, WeightFile file, const std::string& path,
                                           const Value& val_dataset) {
  const bool describes_model = ModelCard::is_in(file.metadata, path);
  if (!describes_model) {
    if (has_smp_names(file.tensors)) require_known_variant(path);
    file.tensors = in_own_form({std::move(file.tensors), {}, file.is_from_paddle}, model.network->state());
    model.network->adapt_stored(file.tensors);
  }
  load_strictly(*model.network, std::move(file.tensors), model.device, path);
  if (!describes_model) return std::nullopt;
  ModelCard stored = ModelCard::from_metadata(file.metadata, path);
  require_data_as_trained(stored, path, model.card, val_dataset, model.network->in_channels());
  return stored;
}

/// A model from the transformers library was trained on ImageNet's mean and deviation, whatever the config says.
void normalize_as_published(ModelCard& card, const std::string& path) {
  const Normalization expected = published_normalization(path);
  const auto own_of = [](const Value& step) { return Transforms(Value::list({step})).final_normalization(3); };
  std::vector<Value>& steps = card.transforms.children();
  if (!steps.empty() && own_of(steps.back()) == expected) return;
  std::erase_if(steps, [&](const Value& step) { return own_of(step).has_value(); });
  Value& normalize = steps.emplace_back(Value::map({{"type", "Normalize"}}));
  normalize.set("mean", Value::numbers({expected.mean.begin(), expected.mean.end()}));
  normalize.set("std", Value::numbers({expected.deviation.begin(), expected.deviation.end()}));
  log_info("{} gets the Normalize that it was trained with, in the place of the config's: mean [{}] and std [{}].",
           path, fmt::join(expected.mean, ", "), fmt::join(expected.deviation, ", "));
}

/// The config's, but a model that describes itself keeps the options that it was trained with.
ModelCard card_for(const Config& config, const WeightFile& file, const std::string& path) {
  ModelCard card = ModelCard::from_config(config);
  if (!ModelCard::is_in(file.metadata, path)) {
    const Value& val = config["val_dataset"];
    if (has_transformers_names(file.tensors) && !accepts(val, Oddity::OtherNormalize))
      normalize_as_published(card, path);
    return card;
  }
  const ModelCard stored = ModelCard::from_metadata(file.metadata, path);
  if (!card.test_config.contains("thresholds") && stored.test_config.contains("thresholds")) {
    card.test_config.set("thresholds", stored.test_config["thresholds"]);
    card.tuned_on = stored.tuned_on;
  }
  const Value& trained_as = stored.model;
  if (trained_as.to_json() == card.model.to_json()) return card;
  require_fit(Model(card, Device::meta()).network->state(), file.tensors, path);
  log_info("{} keeps the options that it was trained with, in the place of the config's: {}", path,
           trained_as.to_json());
  card.model = trained_as;
  return card;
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
    : card(std::move(description)),
      network(build<SegmentationModel>(card.model)),
      task(card.build_task(network->num_classes())),
      device(where) {}

void save_model(const Model& model, const std::string& path) {
  write_sealed(path, {model.network->state(), model.card.to_metadata()});
}

void load_weights(Model& model, const std::string& path) {
  const std::optional<ModelCard> stored = load_file_content(model, read_intact(path), path, {});
  if (stored && stored->model.to_json() != model.card.model.to_json())
    throw InputError(
        "{} was trained with other model options than the config has: {}. Make them the same, or start a new "
        "run from its weights by model.pretrained.",
        path, stored->model.to_json());
}

Model load_model(const std::string& path, const Config* config, Device device) {
  const size_t bytes = InputFile(path).size();
  if (const MemoryOutlook outlook(device, {bytes, device == Device::cpu() ? 0 : bytes}); !outlook.fits()) {
    throw InputError("{}: its weights alone would take {}. It needs more than {}.", path, outlook.describe(),
                     outlook.least_limits());
  }
  WeightFile file = read_intact(path);
  Model model(config == nullptr ? ModelCard::from_metadata(file.metadata, path) : card_for(*config, file, path),
              device);
  const Value val = config == nullptr ? Value() : (*config)["val_dataset"];
  const std::optional<ModelCard> stored = load_file_content(model, std::move(file), path, val);
  if (stored && !only_counts(stored->class_names) && !accepts(val, Oddity::OtherClasses))
    model.card.class_names = stored->class_names;
  model.network->set_training(false);
  return model;
}

}  // namespace dyseg
