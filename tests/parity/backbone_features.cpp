// backbone_features TYPE PRETRAINED FILE: replaces FILE's "image", normalized as for ImageNet, by each stage's output.
#include <dyseg/engine/weights/hub.h>
#include <dyseg/engine/weights/pretrained.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {

static void write_features(const std::string& type, const std::string& pretrained, const std::string& path) {
  Value config = Value::map();
  config.set("type", Value::text(type));
  if (type.starts_with("ResNet")) config.set("output_stride", Value::integer(32));
  const auto backbone = build<Backbone>(config);
  load_backbone(*backbone, "", fetch_weights(Value::text(pretrained)), type,
                Normalization{{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}}, Device::cpu());
  backbone->set_training(false);
  const NoGrad no_grad;
  WeightFile features;
  for (const Tensor& stage : (*backbone)(read_safetensors(path).tensors.at("image")))
    features.tensors.emplace(std::to_string(features.tensors.size()), stage);
  write_safetensors(path, features);
}

}  // namespace dyseg

int main(int count, char** words) try {
  if (count != 4) return 2;
  dyseg::set_log_sink([](bool /*is_warning*/, const std::string& text) { std::puts(text.c_str()); });
  dyseg::write_features(words[1], words[2], words[3]);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
