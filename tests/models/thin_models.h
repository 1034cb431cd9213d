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
     "4}"},
    {"BiSeNetV2", "type: BiSeNetV2"},
    {"FastSCNN", "type: FastSCNN"},
    {"GCNet", "type: GCNet, gc_channels: 16, backbone: {type: ResNet18_vd, base_channels: 4, output_stride: 16}"},
    // With thinner early stages, recomputation would save less than the slack in a suggested limit.
    {"LPSNet", "type: LPSNet, depths: [3, 3, 1, 2, 1], channels: [16, 16, 16, 16, 16], scale_ratios: [1, 0.5]"},
    {"LRASPP", "type: LRASPP, lraspp_head_out_ch: 16, backbone: {type: MobileNetV3_large_x1_0}"},
    {"PPMobileSeg", "type: PPMobileSeg, backbone: {type: MobileSeg_Tiny, inj_type: AAMSx8}"},
    {"SegNeXt",
     "type: SegNeXt, backbone: {type: MSCAN_T}, decoder_cfg: {channels: 64, ham_channels: 64, ham_kwargs: {MD_R: 8}}"},
    {"SFNet", "type: SFNet, channels: 16, backbone: {type: ResNet18_vd, base_channels: 4, output_stride: 16}"},
    {"SmpFPN",
     "type: SmpFPN, decoder_pyramid_channels: 16, decoder_segmentation_channels: 64, backbone: {type: ResNet18, "
     "base_channels: 4}"},
    {"SmpUnet", "type: SmpUnet, decoder_channels: [16, 8, 8, 8, 8], backbone: {type: MobileNetV3_large_100}"},
    {"SmpUPerNet", "type: SmpUPerNet, decoder_channels: 16, backbone: {type: ConvNeXt_atto}"},
    {"STDCSeg", "type: STDCSeg, use_boundary_8: false, backbone: {type: STDC1, base_channels: 4}"},
    {"UPerNet", "type: UPerNet, channels: 16, backbone: {type: ResNet18_vd, base_channels: 4, output_stride: 32}"}};

inline std::string coefficients_for(const std::string& name) {
  if (name == "BiSeNetV2") return "[1, 1, 1, 1, 1]";
  if (name == "PPLiteSeg" || name == "STDCSeg") return "[1, 1, 1]";
  return name == "OCRNet" || name == "FastSCNN" || name == "GCNet" ? "[1, 0.4]" : "[1]";
}

// These two run in exact tiles. The slowest checks of the second are among the Long ones.
inline auto each_thin_model() {
  return testing::Values("DeepLabV3", "DeepLabV3P", "UNet", "FCN", "OCRNet", "PPLiteSeg");
}
inline auto each_further_model() {
  return testing::Values("BiSeNetV2", "FastSCNN", "GCNet", "LPSNet", "LRASPP", "SmpFPN", "SmpUnet", "SmpUPerNet",
                         "STDCSeg", "UPerNet");
}

/// Those that look at the whole image at once.
inline auto each_untiled_model() { return testing::Values("DINOv2", "SegFormer", "PPMobileSeg", "SegNeXt", "SFNet"); }

inline const auto name_of_model = [](const auto& model) { return std::string(model.param); };

/// Flags that put it in the place of a config's model.
inline std::string opts_for(const std::string& name) {
  return " --opts 'model={" + kThinModels.at(name) + "}' 'loss.coef=" + coefficients_for(name) + "'";
}

}  // namespace dyseg::test
