#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include <dyseg/engine/weights/foreign_weights.h>
#include <dyseg/engine/weights/hub.h>
#include <dyseg/engine/weights/pretrained.h>
#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {
namespace {

void log_loaded(size_t loaded, size_t total, const std::string& type) {
  log_info("There are {}/{} variables loaded into {}.", loaded, total, type);
}

NamedTensors without_prefix(const NamedTensors& tensors, const std::string& prefix) {
  NamedTensors part;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) part.emplace(name.substr(prefix.size()), tensor);
  }
  return part;
}

/// "bb_2_5.conv0" and "bb_0_1.short" are of one family.
std::string family_of(const std::string& name) {
  std::string family = name.substr(0, name.find('.'));
  std::erase_if(family, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return family;
}

/// An ImageNet classifier's head has no place in a backbone. A deeper backbone's further blocks stay, to be refused.
void leave_out_head(NamedTensors& stored, const NamedTensors& own, const std::string& path) {
  std::set<std::string> families;
  for (const auto& [name, tensor] : own) families.insert(family_of(name));
  const auto is_foreign = [&](const auto& entry) { return !families.contains(family_of(entry.first)); };
  if (std::ranges::all_of(stored, is_foreign)) return;
  std::vector<std::string> names;
  for (const auto& entry : stored) {
    if (is_foreign(entry)) names.push_back(entry.first);
  }
  std::erase_if(stored, is_foreign);
  if (!names.empty()) log_info("{} also holds a head, which is left out: {}.", path, join(names, 4));
}

NamedTensors under_own_names(NamedTensors stored, const NamedTensors& own, const std::string& path) {
  if (has_timm_names(stored)) return from_timm_names(stored);
  if (NamedTensors part = without_prefix(stored, "backbone."); !part.empty()) return part;
  leave_out_head(stored, own, path);
  return stored;
}

void adapt_to_images(NamedTensors& stored, const NamedTensors& own, const std::string& path,
                     const std::optional<Normalization>& fed) {
  const Normalization expected = published_normalization(path);
  const std::string expects =
      fmt::format("mean [{}] and std [{}]", fmt::join(expected.mean, ", "), fmt::join(expected.deviation, ", "));
  if (!fed) return log_warning("The pretrained weights expect {}. End the transforms with Normalize.", expects);
  if (*fed == expected) return;
  NamedTensors on_rgb = own;
  for (const FirstLayer& first : kFirstLayers) {
    if (own.contains(first.weight))
      on_rgb[first.weight] = empty(own.at(first.weight).shape().with(1, 3), Device::meta());
  }
  require_fit(on_rgb, stored, path);
  adapt_first_layer(stored, expected, *fed);
  log_info("The pretrained weights expect RGB with {}. The first layer was rescaled to suit this job's Normalize.",
           expects);
}

void load_whole_model(const Model& whole, const std::string& path, const std::string& type,
                      const std::optional<Normalization>& fed) {
  WeightFile file = read_intact(path);
  const bool expects_image_net = !ModelCard::is_in(file.metadata, path) && has_transformers_names(file.tensors);
  if (ModelCard::is_in(file.metadata, path))
    warn_of_other_data(ModelCard::from_metadata(file.metadata, path), whole.card, path);
  if (has_smp_names(file.tensors)) require_known_variant(path);
  SegmentationModel& model = *whole.network;
  NamedTensors own = model.state();
  NamedTensors stored = in_own_form(std::move(file), own);
  model.adapt_stored(stored);
  if (expects_image_net) {
    NamedTensors backbone = without_prefix(stored, "backbone.");
    adapt_to_images(backbone, without_prefix(own, "backbone."), path, fed);
    for (auto& [name, tensor] : backbone) stored["backbone." + name] = std::move(tensor);
  }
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
  spread_over_bands(stored, own);
  require_fit(own, stored, path);
  model.load(std::move(stored), whole.device);
  log_loaded(own.size(), total, type);
  if (!fresh.empty()) log_info("{} has another classifier, so these start afresh: {}.", path, join(fresh));
}

}  // namespace

void load_backbone(Module& module, const std::string& prefix, const std::string& path, const std::string& type,
                   const std::optional<Normalization>& fed, Device device) {
  const NamedTensors own = without_prefix(module.state(), prefix);
  WeightFile file = read_intact(path);
  const bool from_timm = has_timm_names(file.tensors);
  if (from_timm || has_smp_names(file.tensors)) require_known_variant(path);
  const bool expects_image_net = from_timm || has_transformers_names(file.tensors);
  NamedTensors stored = under_own_names(in_own_form(std::move(file), own), own, path);
  const size_t loaded = stored.size();
  // PaddleSeg's ResNet18_vd and 34_vd project this shortcut, which keeps its shape; timm's do not.
  const auto shortcut = own.find("bb_0_0.short._conv.weight");
  if (from_timm && shortcut != own.end() && !stored.contains(shortcut->first) &&
      shortcut->second.size(0) == shortcut->second.size(1))
    add_identity_unit(stored, "bb_0_0.short", shortcut->second.size(0));
  if (expects_image_net) adapt_to_images(stored, own, path, fed);
  spread_over_bands(stored, own);
  require_fit(own, stored, path);
  NamedTensors prefixed;
  for (auto& [name, tensor] : stored) prefixed.emplace(prefix + name, std::exchange(tensor, {}));
  module.load(std::move(prefixed), device);
  log_loaded(loaded, own.size(), type);
  if (loaded < own.size()) log_info("The file has no bb_0_0.short, so that starts as the identity.");
}

Pretrained::Pretrained(Value model_config) : config_(std::move(model_config)) {
  if (const Value& location = config_["backbone"]["pretrained"]; !location.is_null())
    backbone_file_ = fetch_weights(location);
  if (const Value& location = config_["pretrained"]; !location.is_null()) model_file_ = fetch_weights(location);
}

void Pretrained::load_into(const Model& model, const std::optional<Normalization>& fed) const {
  if (!backbone_file_.empty())
    load_backbone(*model.network, "backbone.", backbone_file_, config_["backbone"]["type"].as_text(), fed,
                  model.device);
  if (!model_file_.empty()) load_whole_model(model, model_file_, config_["type"].as_text(), fed);
}

}  // namespace dyseg
