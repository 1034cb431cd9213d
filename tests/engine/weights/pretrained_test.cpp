#include <dyseg/engine/weights/foreign_weights.h>
#include <dyseg/engine/weights/pretrained.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/ops/support/internal_ops.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

/// tests/parity/check_torch.py compares with timm itself. These cover what is done to the weights afterwards.
class TimmWeights : public testing::Test {
 protected:
  static std::shared_ptr<Backbone> backbone(const std::string& type, int channels = 3) {
    auto made = build<Backbone>(yaml(fmt::format("{{type: {}, base_channels: 4, in_channels: {}}}", type, channels)));
    made->set_training(false);
    return made;
  }

  TimmWeights() {
    original->initialize(Device::cpu(), RandomKey(1));
    WeightFile file;
    for (const auto& [name, tensor] : original->state()) file.tensors.emplace(timm_name(name), tensor);
    write_safetensors(path, file);
  }

  static std::string timm_name(const std::string& name) {
    const std::vector<std::string> parts = split(name, ".");
    const bool convolves = parts[parts.size() - 2] == "_conv";
    const std::string leaf = parts.back() == "_mean"       ? "running_mean"
                             : parts.back() == "_variance" ? "running_var"
                                                           : parts.back();
    if (parts.size() == 3) return (convolves ? "conv1." : "bn1.") + leaf;
    const std::string layer = parts[1] == "short"
                                  ? fmt::format("downsample.{}", convolves ? 0 : 1)
                                  : fmt::format("{}{}", convolves ? "conv" : "bn", parts[1][4] - '0' + 1);
    return fmt::format("layer{}.{}.{}.{}", name[3] - '0' + 1, name[5], layer, leaf);
  }

  /// The first stage's output, away from the border.
  static Tensor inner_features(const Backbone& network, const Tensor& pixels, const Normalization& by) {
    const Shape channels{pixels.size(1)};
    return crop(
        network(normalize_pixels(pixels, from_vector(channels, by.mean), from_vector(channels, by.deviation)))[0], 8,
        4);
  }

  TempDir dir;
  const std::string path = dir / "model.safetensors";
  const std::shared_ptr<Backbone> original = backbone("ResNet18");
  const Normalization image_net{{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
};

TEST_F(TimmWeights, GiveTheSameFeaturesUnderAnyNormalization) {
  const Tensor grey = sigmoid(random_tensor({1, 1, 80, 80}, 1)) * 255;
  const Tensor rgb = sigmoid(random_tensor({1, 3, 80, 80}, 2)) * 255;
  const auto error = [&](const Tensor& pixels, const Normalization& fed, const Normalization& expected) {
    const auto loaded = backbone("ResNet18", static_cast<int>(pixels.size(1)));
    EXPECT_THAT(log_of([&] { load_backbone(*loaded, "", path, "ResNet18", fed, Device::cpu()); }),
                HasSubstr("100/100 variables loaded"));
    const Tensor as_rgb = pixels.size(1) == 1 ? concat({pixels, pixels, pixels}) : rgb;
    return relative_error(inner_features(*loaded, pixels, fed), inner_features(*original, as_rgb, expected));
  };
  EXPECT_EQ(error(rgb, image_net, image_net), 0);
  EXPECT_LT(error(rgb, {{0.5F, 0.1F, 0.9F}, {0.5F, 1, 2}}, image_net), 1e-5);
  EXPECT_LT(error(grey, {{0.5F}, {0.5F}}, image_net), 1e-5);
  EXPECT_LT(error(concat({rgb, rgb}), {{0.5F, 0.1F, 0.9F, 0, 0.2F, 0.3F}, {0.5F, 1, 2, 1, 0.3F, 1}}, image_net), 1e-5);
  dir.write("config.json", R"({"pretrained_cfg": {"mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5]}})");
  EXPECT_LT(error(rgb, image_net, {{0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}}), 1e-5);
}

TEST_F(TimmWeights, OfAnotherNetworkAreRefused) {
  EXPECT_THAT(
      input_error([&] { load_backbone(*backbone("ResNet18_vd"), "", path, "ResNet18_vd", image_net, Device::cpu()); }),
      HasSubstr("missing from the file: conv1_1"));
  for (const std::string name : {"resnetblur18", "resnetaa18", "resnet18"}) {
    dir.write("config.json", fmt::format(R"({{"architecture": "{}"}})", name));
    EXPECT_THAT(
        input_error([&] { load_backbone(*backbone("ResNet18"), "", path, "ResNet18", image_net, Device::cpu()); }),
        HasSubstr(name == "resnet18" ? "nothing was thrown" : name + " does not compute"));
  }
}

TEST_F(TimmWeights, InsideAModelOfSmpGetTheBackbonesNames) {
  const Tensor any = zeros({1}, Device::cpu());
  const auto names_of = [&](const std::vector<std::string>& stored) {
    WeightFile file{{{"segmentation_head.0.weight", any}}, {}};
    for (const std::string& name : stored) file.tensors[name] = any;
    std::vector<std::string> names;
    for (const auto& entry : in_own_form(file, {})) names.push_back(entry.first);
    names.pop_back();
    return names;
  };
  EXPECT_THAT(
      names_of({"encoder.layer1.0.conv1.weight", "encoder.bn1.running_var", "decoder.a.1.running_mean",
                "decoder.a.1.num_batches_tracked"}),
      ElementsAre("backbone.bb_0_0.conv0._conv.weight", "backbone.conv1._batch_norm._variance", "decoder.a.1._mean"));
  EXPECT_THAT(names_of({"encoder.model.stem_0.bias", "encoder.model.stages_2.blocks.0.conv_dw.weight"}),
              ElementsAre("backbone.stages.2.blocks.0.conv_dw.weight", "backbone.stem.0.bias"));
  for (const std::string config :
       {R"("encoder_name": "tu-tf_mobilenetv3_large_100")", R"("decoder_interpolation": "bilinear")"}) {
    dir.write("config.json", "{" + config + "}");
    EXPECT_THAT(input_error([&] { require_known_variant(path); }), HasSubstr("config.json:1"));
  }
}

TEST_F(TimmWeights, OfConvNextAndMobileNetLoseTheirHeadsAndSuitAnyNormalization) {
  for (const std::string type : {"ConvNeXt_atto", "MobileNetV3_large_100"}) {
    const auto made = [&] {
      auto network = build<Backbone>(yaml("type: " + type));
      network->set_training(false);
      return network;
    };
    const auto first = made();
    first->initialize(Device::cpu(), RandomKey(1));
    WeightFile file{first->state(), {}};
    for (const char* head : {"head.fc.bias", "conv_head.bias", "classifier.bias"})
      file.tensors[head] = zeros({4}, Device::cpu());
    write_safetensors(path, file);
    const auto loaded = made();
    const Normalization fed{{0.5F, 0.1F, 0.9F}, {0.5F, 1, 2}};
    load_backbone(*loaded, "", path, type, fed, Device::cpu());
    const Tensor rgb = sigmoid(random_tensor({1, 3, 80, 80}, 2)) * 255;
    EXPECT_LT(relative_error(inner_features(*loaded, rgb, fed), inner_features(*first, rgb, image_net)), 1e-5) << type;
  }
}

TEST(TransformerWeights, OfDinov2GiveTheSameFeaturesUnderAnyNormalization) {
  const auto backbone = [] { return build<Backbone>(yaml("{type: DINOv2_small, head_channels: 4, blocks: 4}")); };
  const auto original = backbone();
  original->initialize(Device::cpu(), RandomKey(1));
  WeightFile file{{{"embeddings.mask_token", zeros({1, 24}, Device::cpu())}}, {}};
  for (const auto& [name, tensor] : original->state())
    file.tensors[name] =
        name.starts_with("encoder") && tensor.rank() == 4 ? tensor.view({tensor.size(0), tensor.size(1)}) : tensor;
  const TempDir dir;
  write_safetensors(dir / "model.safetensors", file);
  const auto loaded = backbone();
  const Normalization plain{{0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}};
  load_backbone(*loaded, "", dir / "model.safetensors", "DINOv2_small", plain, Device::cpu());
  const auto features = [](const Backbone& network, const Normalization& by) {
    return network(normalize_pixels(sigmoid(random_tensor({1, 3, 30, 45}, 2)) * 255, from_vector({3}, by.mean),
                                    from_vector({3}, by.deviation)))[3];
  };
  EXPECT_LT(relative_error(features(*loaded, plain),
                           features(*original, {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}})),
            1e-5);
}

TEST(TransformerWeights, LinearLayersComeInEitherOrderAndKeysJoinValues) {
  const Tensor matrix = from_vector<float>({2, 2}, {1, 2, 3, 4});
  const NamedTensors own{{"block2.1.attn.kv.weight", empty({4, 2, 1, 1}, Device::meta())}, {"own_matrix", matrix}};
  NamedTensors found = in_own_form({{{"block2.1.attn.kv.weight", matrix}, {"own_matrix", matrix}}, {}, true}, own);
  EXPECT_THAT(found.at("block2.1.attn.kv.weight").to_vector(), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(found.at("own_matrix").to_vector(), ElementsAre(1, 2, 3, 4));
  found = in_own_form({{{"segformer.encoder.patch_embeddings.0.proj.weight", matrix},
                        {"segformer.encoder.block.1.1.attention.self.key.weight", matrix},
                        {"segformer.encoder.block.1.1.attention.self.value.weight", matrix * 10},
                        {"classifier.weight", matrix}},
                       {}},
                      own);
  EXPECT_THAT(found, ElementsAre(testing::Key("backbone.block2.1.attn.kv.weight"),
                                 testing::Key("backbone.patch_embed1.proj.weight")));
  EXPECT_EQ(found.begin()->second.shape(), Shape({4, 2, 1, 1}));
  EXPECT_THAT(found.begin()->second.to_vector(), ElementsAre(1, 2, 3, 4, 10, 20, 30, 40));
}

}  // namespace
}  // namespace dyseg::test
