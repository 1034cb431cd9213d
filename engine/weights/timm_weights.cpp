#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>
#include <regex>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/datasets/yaml.h>
#include <dyseg/engine/weights/foreign_weights.h>
#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/options.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// "layer2.0.conv1" as "bb_1_0.conv0._conv". Empty if it is not a ResNet's.
std::string layer_from_timm(const std::string& layer, bool deep_stem) {
  static const std::map<std::string, std::string> kDeepStem{
      {"conv1.0", "conv1_1._conv"},       {"conv1.1", "conv1_1._batch_norm"}, {"conv1.3", "conv1_2._conv"},
      {"conv1.4", "conv1_2._batch_norm"}, {"conv1.6", "conv1_3._conv"},       {"bn1", "conv1_3._batch_norm"}};
  static const std::map<std::string, std::string> kPlainStem{{"conv1", "conv1._conv"}, {"bn1", "conv1._batch_norm"}};
  if (const auto& stem = deep_stem ? kDeepStem : kPlainStem; stem.contains(layer)) return stem.at(layer);

  const std::vector<std::string> parts = split(layer, ".");
  if (parts.size() < 3 || !layer.starts_with("layer")) return "";
  const std::string block = fmt::format("bb_{}_{}", parse_integer(parts[0].substr(5)).value_or(0) - 1, parts[1]);
  // With the deep stem comes a pooling layer in front of the shortcut's convolution.
  if (parts[2] == "downsample")
    return block + (parts.back() == (deep_stem ? "1" : "0") ? ".short._conv" : ".short._batch_norm");
  for (const auto& [theirs, ours] : {std::pair<std::string, std::string>("conv", "_conv"), {"bn", "_batch_norm"}}) {
    if (parts.size() == 3 && parts[2].starts_with(theirs))
      return fmt::format("{}.conv{}.{}", block, parse_integer(parts[2].substr(theirs.size())).value_or(0) - 1, ours);
  }
  return "";
}

/// Null if there is none.
Value config_beside(const std::string& weights) {
  const std::string path = std::filesystem::path(weights).replace_filename("config.json");
  if (!std::filesystem::exists(path)) return {};
  return parse_yaml(read_text(path, {.most_bytes = 1 << 20, .can_name_encoding = false}), {path, ""},
                    LineNumbers::Shown);
}

/// A norm's statistics under Paddle's names, and without its count of batches.
NamedTensors with_own_statistics(const NamedTensors& stored) {
  NamedTensors renamed;
  for (const auto& [name, tensor] : stored) {
    const std::string layer = name.substr(0, name.rfind('.') + 1);
    const std::string leaf = name.substr(layer.size());
    if (leaf == "num_batches_tracked") continue;
    renamed.emplace(layer + (leaf == "running_mean"  ? "_mean"
                             : leaf == "running_var" ? "_variance"
                                                     : leaf),
                    cast(tensor, DType::Float32));
  }
  return renamed;
}

bool is_resnet(const NamedTensors& stored) { return stored.contains("layer1.0.conv1.weight"); }

}  // namespace

void require_known_variant(const std::string& path) {
  const Value config = config_beside(path);
  const std::regex known(
      R"((tu-)?((tv_|ssl_|swsl_|gluon_)?resnet[0-9]+(d|_v1b|_v1d)?|convnext_[a-z]+|mobilenetv3_large_100|mit_b[0-5])(\..*)?)");
  for (const char* key : {"architecture", "encoder_name"}) {
    const Value& name = config[key];
    if (name.is_null() || (name.as_text().size() < 128 && std::regex_match(name.as_text(), known))) continue;
    name.fail(
        "{} does not compute as dyseg's backbones do. Take a resnet<depth>, a resnet<depth>d, a convnext_<size> or "
        "mobilenetv3_large_100.",
        name.as_text());
  }
  if (const Value& mode = config["decoder_interpolation"]; !mode.is_null() && mode.as_text() != "nearest")
    mode.fail("dyseg's decoders enlarge as smp's do by default, with nearest, and not with {}", mode.as_text());
}

bool has_timm_names(const NamedTensors& stored) {
  return is_resnet(stored) || stored.contains("conv_stem.weight") ||
         stored.contains("stages.0.blocks.0.conv_dw.weight");
}

NamedTensors from_timm_names(const NamedTensors& stored) {
  const std::set<std::string> heads{"fc", "head", "conv_head", "classifier"};
  NamedTensors renamed;
  for (const auto& [name, tensor] : with_own_statistics(stored)) {
    if (heads.contains(name.substr(0, name.find('.')))) continue;
    const size_t dot = name.rfind('.');
    const std::string layer =
        is_resnet(stored) ? layer_from_timm(name.substr(0, dot), stored.contains("conv1.0.weight")) : "";
    renamed.emplace(layer.empty() ? name : layer + name.substr(dot), tensor);
  }
  return renamed;
}

bool has_smp_names(const NamedTensors& stored) {
  const auto first = stored.lower_bound("encoder.");
  return stored.contains("segmentation_head.0.weight") && first != stored.end() && first->first.starts_with("encoder.");
}

NamedTensors from_smp_names(const NamedTensors& stored) {
  NamedTensors encoder;
  NamedTensors rest;
  for (const auto& [name, tensor] : stored) {
    if (!name.starts_with("encoder.")) {
      rest.emplace(name, tensor);
      continue;
    }
    std::string own = name.substr(std::strlen(name.starts_with("encoder.model.") ? "encoder.model." : "encoder."));
    if (own.starts_with("stem_") || own.starts_with("stages_")) own[own.find('_')] = '.';
    encoder.emplace(own, tensor);
  }
  NamedTensors renamed = with_own_statistics(rest);
  for (const auto& [name, tensor] : from_timm_names(encoder)) renamed.emplace("backbone." + name, tensor);
  return renamed;
}

Normalization published_normalization(const std::string& path) {
  Normalization expected{{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
  const Value config = config_beside(path);
  for (const auto& [key, values] : {std::pair("mean", &expected.mean), {"std", &expected.deviation}}) {
    const Value& given = config["pretrained_cfg"][key];
    if (given.is_null()) continue;
    if (given.as_list().size() != 3) given.fail("expected three numbers, found {}", given.to_json());
    for (size_t c = 0; c < 3; ++c) (*values)[c] = static_cast<float>(given.as_list()[c].as_number());
  }
  return expected;
}

// expected = gain * fed + offset. The gain goes into the weights, and what the offset adds into the shift.
void adapt_first_layer(NamedTensors& backbone, const Normalization& expected, const Normalization& fed) {
  const FirstLayer* layer =
      std::ranges::find_if(kFirstLayers, [&](const FirstLayer& first) { return backbone.contains(first.weight); });
  DYSEG_CHECK(layer != std::end(kFirstLayers), "the backbone's first layer is not known");
  Tensor& weight = backbone.at(layer->weight);
  Tensor& shift = backbone.at(layer->shift);
  const auto channels = std::ssize(fed.mean);
  const int64_t taps = weight.plane().area();
  const std::vector<float> before = weight.to_vector();
  std::vector<float> after(weight.size(0) * channels * taps);
  std::vector<float> shifts = shift.to_vector();
  for (int64_t i = 0; i < weight.count(); ++i) {
    const int64_t filter = i / taps / 3;
    const int64_t c = i / taps % 3;
    const std::vector<int64_t> sharing = bands_for_color(c, channels);
    const float share = before[i] / static_cast<float>(sharing.size());
    for (const int64_t band : sharing) {
      after[(filter * channels + band) * taps + i % taps] += share * fed.deviation[band] / expected.deviation[c];
      shifts[filter] += layer->sign * share * (fed.mean[band] - expected.mean[c]) / expected.deviation[c];
    }
  }
  weight = from_vector(weight.shape().with(1, channels), after);
  shift = from_vector(shift.shape(), shifts);
}

void add_identity_unit(NamedTensors& backbone, const std::string& unit, int64_t channels) {
  std::vector<float> identity(channels * channels);
  for (int64_t c = 0; c < channels; ++c) identity[c * channels + c] = 1;
  backbone.emplace(unit + "._conv.weight", from_vector({channels, channels, 1, 1}, identity));
  for (const auto& [leaf, value] :
       {std::pair("weight", std::sqrt(1 + 1e-5F)), {"bias", 0.0F}, {"_mean", 0.0F}, {"_variance", 1.0F}})
    backbone.emplace(fmt::format("{}._batch_norm.{}", unit, leaf), full({channels}, value, Device::cpu()));
}

}  // namespace dyseg
