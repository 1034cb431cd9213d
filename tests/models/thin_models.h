#pragma once

#include <map>
#include <string>

#include <gtest/gtest.h>

namespace dyseg::test {

/// The `model` of a config, without its braces, for each model but PSPNet.
inline const std::map<std::string, std::string> kThinModels{
    {"DeepLabV3",
     "type: DeepLabV3, aspp_out_channels: 8, aspp_ratios: [1, 2, 3], backbone: {type: ResNet18_vd, base_channels: 4, "
     "output_stride: 16}"},
    {"DeepLabV3P",
     "type: DeepLabV3P, aspp_out_channels: 8, aspp_ratios: [1, 3], backbone: {type: ResNet18_vd, base_channels: 4, "
     "output_stride: 16}"},
    {"DINOv2", "type: DINOv2, backbone: {type: DINOv2_small, head_channels: 8, blocks: 4}"},
    {"SegFormer", "type: SegFormer, embedding_dim: 8, backbone: {type: MixVisionTransformer_B0}"},
    {"UNet", "type: UNet, base_channels: 4"},
    {"FCN", "type: FCN, channels: 8, backbone: {type: HRNet_W18_Small_V1}"},
    {"OCRNet", "type: OCRNet, ocr_mid_channels: 8, ocr_key_channels: 4, backbone: {type: HRNet_W18_Small_V1}"},
    {"PPLiteSeg",
     "type: PPLiteSeg, cm_out_ch: 8, arm_out_chs: 8, seg_head_inter_chs: 8, backbone: {type: STDC1, base_channels: "
     "4}"}};

inline std::string coefficients_for(const std::string& name) {
  return name == "PPLiteSeg" ? "[1, 1, 1]" : name == "OCRNet" ? "[1, 0.4]" : "[1]";
}

/// Those that run in exact tiles.
inline auto each_thin_model() {
  return testing::Values("DeepLabV3", "DeepLabV3P", "UNet", "FCN", "OCRNet", "PPLiteSeg");
}

/// Flags that put it in the place of a config's model.
inline std::string opts_for(const std::string& name) {
  return " --opts 'model={" + kThinModels.at(name) + "}' 'loss.coef=" + coefficients_for(name) + "'";
}

}  // namespace dyseg::test
