#include <algorithm>
#include <filesystem>

#include <dyseg/data/paths.h>
#include <dyseg/engine/weight_loading.h>
#include <dyseg/framework/log.h>
#include <dyseg/framework/text.h>
#include <dyseg/framework/weight_files.h>

namespace dyseg {
namespace {

constexpr size_t kMostNamesShown = 4;

void require_fit(const NamedTensors& own, const NamedTensors& stored, const std::string& path) {
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  std::vector<std::string> extra;
  for (const auto& [name, tensor] : own) {
    if (!stored.contains(name)) {
      missing.push_back(name);
    } else if (stored.at(name).shape() != tensor.shape()) {
      misshapen.push_back(fmt::format("{} is {} but must be {}", name, stored.at(name).shape(), tensor.shape()));
    }
  }
  for (const auto& [name, tensor] : stored) {
    if (!own.contains(name)) extra.push_back(name);
  }
  std::string report;
  if (!misshapen.empty()) report += "\n  of another shape: " + join(misshapen, kMostNamesShown);
  if (!missing.empty()) report += "\n  missing from the file: " + join(missing, kMostNamesShown);
  if (!extra.empty()) report += "\n  not in the model: " + join(extra, kMostNamesShown);
  if (!report.empty())
    throw InputError("{}: the weights do not fit the model. Check the config's model and num_classes.{}", path, report);
}

std::string pretrained_file(const Value& location) {
  if (location.as_text().find("://") != std::string::npos) {
    location.fail(
        "dyseg does not download weights. Download and unpack {} and give the path of its model.pdparams, or "
        "set pretrained to null.",
        location.as_text());
  }
  const std::filesystem::path path = resolve_path(location);
  if (!std::filesystem::is_directory(path)) return path;
  return std::filesystem::exists(path / "model.pdparams") ? path / "model.pdparams" : path / "model.safetensors";
}

void log_loaded(size_t loaded, size_t total, const Value& config) {
  log_info("There are {}/{} variables loaded into {}.", loaded, total, config["type"].as_text());
}

void load_backbone(SegmentationModel& model, const Value& config, Device device) {
  const std::string path = pretrained_file(config["pretrained"]);
  const std::string prefix = "backbone.";
  NamedTensors own = model.state();
  std::erase_if(own, [&](const auto& entry) { return !entry.first.starts_with(prefix); });
  NamedTensors stored;
  for (const auto& [name, tensor] : read_weights(path).tensors) {
    // An ImageNet classifier's last layer, or a whole model's head, has no place in a backbone.
    if (name.starts_with("out.") || name.starts_with("fc.") || name.starts_with("head.")) continue;
    stored.emplace(name.starts_with(prefix) ? name : prefix + name, tensor);
  }
  require_fit(own, stored, path);
  model.load(std::move(stored), device);
  log_loaded(own.size(), own.size(), config);
}

void load_whole_model(SegmentationModel& model, const Value& config, Device device) {
  const std::string path = pretrained_file(config["pretrained"]);
  NamedTensors stored = read_weights(path).tensors;
  NamedTensors own = model.state();
  const size_t total = own.size();
  const auto classifiers = model.classifiers();
  std::vector<std::string> fresh;
  std::erase_if(own, [&](const auto& entry) {
    const std::string& name = entry.first;
    const bool classifies = std::any_of(classifiers.begin(), classifiers.end(),
                                        [&](const auto& layer) { return name.starts_with(layer + "."); });
    if (!classifies || (stored.contains(name) && stored.at(name).shape() == entry.second.shape())) return false;
    stored.erase(name);
    fresh.push_back(name);
    return true;
  });
  require_fit(own, stored, path);
  model.load(std::move(stored), device);
  log_loaded(own.size(), total, config);
  if (!fresh.empty()) log_info("{} has another classifier, so these start afresh: {}.", path, join(fresh));
}

}  // namespace

void load_strictly(Module& module, NamedTensors tensors, Device device, const std::string& path) {
  require_fit(module.state(), tensors, path);
  module.load(std::move(tensors), device);
}

void load_pretrained(SegmentationModel& model, const Value& model_config, Device device) {
  if (!model_config["backbone"]["pretrained"].is_null()) load_backbone(model, model_config["backbone"], device);
  if (!model_config["pretrained"].is_null()) load_whole_model(model, model_config, device);
}

}  // namespace dyseg
