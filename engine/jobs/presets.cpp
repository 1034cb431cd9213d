#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <dyseg/engine/jobs/presets.h>

namespace dyseg {
namespace {

constexpr const char* kResNet = "hf://timm/resnet18.a1_in1k";

int64_t batch_for(const PresetFacts& facts) { return std::min<int64_t>(facts.labeled, 4); }

Size2 convolutional_crop(Size2 image) {
  const auto side = [](int64_t length) { return std::clamp<int64_t>(length / 32 * 32, 32, 384); };
  return {side(image.height), side(image.width)};
}

std::string loss_lines(const char* coefficients) {
  return fmt::format(R"(loss:
  types: [{{type: CrossEntropyLoss, weight: auto}}]  # Rare classes count for more.
  coef: {}
)",
                     coefficients);
}

/// `per_root` steps for each root of the crops that the labelled images hold.
std::string length_lines(const PresetFacts& facts, Size2 crop, double per_root) {
  const double crops = static_cast<double>(facts.labeled) *
                       std::max(1.0, static_cast<double>(facts.image.area()) / static_cast<double>(crop.area()));
  const int64_t iterations = std::clamp<int64_t>(std::llround(per_root * std::sqrt(crops) / 100) * 100, 500, 20'000);
  return fmt::format("batch_size: {}\niters: {}  # It grows with the root of the labelled area: here {} images.\n",
                     batch_for(facts), iterations, facts.labeled);
}

Preset on_resnet(const PresetFacts& facts, const std::string& model, const char* coefficients) {
  const Size2 crop = convolutional_crop(facts.image);
  return {kResNet,
          fmt::format(R"({}
model:
{}
{}
optimizer: {{type: AdamW, weight_decay: 0.01}}  # In short runs from pretrained weights, it beats SGD.
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.001}}
)",
                      length_lines(facts, crop, 90), model, loss_lines(coefficients)),
          crop, ""};
}

Preset pspnet(const PresetFacts& facts) {
  return on_resnet(facts,
                   fmt::format(R"(  type: PSPNet
  # Small enough for a CPU. On a GPU, try ResNet50 with timm's resnet50.a1_in1k, output_stride 8 and pp_out_channels 1024.
  backbone: {{type: ResNet18, output_stride: 16, pretrained: "{}"}}
  pp_out_channels: 128
)",
                               kResNet),
                   "[1, 0.4]");
}

Preset fast(const PresetFacts& facts) {
  const bool is_fine = facts.thin_width < 8;
  return on_resnet(facts,
                   fmt::format(R"(  type: PPLiteSeg
  backbone: {{type: ResNet18, output_stride: 32, pretrained: "{}"}}
  backbone_indices: {}  # The thinner classes are about {:.0f} pixels wide, so the logits lie {} apart.
  arm_out_chs: {}
  seg_head_inter_chs: 32
)",
                               kResNet, is_fine ? "[0, 1, 2, 3]" : "[1, 2, 3]", facts.thin_width, is_fine ? 4 : 8,
                               is_fine ? "[32, 32, 64, 128]" : "[32, 64, 128]"),
                   is_fine ? "[1, 0.4, 0.4, 0.4]" : "[1, 0.4, 0.4]");
}

Preset accurate(const PresetFacts& facts) {
  constexpr const char* kWeights = "hf://facebook/dinov2-small";
  constexpr int64_t kCropPatches = 16, kWindowPatches = 37;
  const int64_t short_side = std::min(facts.image.height, facts.image.width);
  // ConvTranspose2d by more than a half costs much and shows little new, unless the image would not fill a crop.
  const int64_t by_objects = std::clamp<int64_t>(std::llround(1.5 * std::min(facts.thin_width, 99.0)), 9, 28);
  const int64_t patch = std::clamp<int64_t>(short_side / kCropPatches, 2, by_objects);
  const Size2 crop(patch * kCropPatches);
  return {kWeights,
          fmt::format(R"({0}
model:
  type: DINOv2
  backbone:
    type: DINOv2_small
    pretrained: "{1}"
    # The thinner classes are about {2:.0f} pixels wide, in images of {3} x {4}. Fewer pixels see finer, and take longer.
    patch_pixels: {5}

{6}
# The encoder already knows much, and forgets it at a higher rate.
optimizer: {{type: AdamW, weight_decay: 0.01, backbone_lr_mult: 0.02}}
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.0005, warmup_iters: 50}}

# Attention's time grows with the square of the pixels, so larger images run in windows.
test_config: {{is_slide: true, crop_size: {7}}}
)",
                      length_lines(facts, crop, 42), kWeights, facts.thin_width, facts.image.width, facts.image.height,
                      patch, loss_lines("[1]"), patch * kWindowPatches),
          crop, "#   teacher_decay: 0.996\n#   strong_views: 2\n#   channel_dropout: true\n"};
}

}  // namespace

Preset choose_preset(const std::string& preset, const PresetFacts& facts) {
  return (preset == "accurate" ? accurate : preset == "fast" ? fast : pspnet)(facts);
}

Preset preset_from_scratch(const PresetFacts& facts) {
  return {"",
          fmt::format(R"(batch_size: {}
iters: 2000

model:
  type: PSPNet
  # Small enough for a CPU. On a GPU, try ResNet50_vd at output_stride 8, and pp_out_channels 1024.
  backbone: {{type: ResNet18_vd, output_stride: 16}}
  pp_out_channels: 128

{}
optimizer: {{type: sgd, momentum: 0.9, weight_decay: 4.0e-5}}
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.02}}
)",
                      batch_for(facts), loss_lines("[1, 0.4]")),
          convolutional_crop(facts.image), ""};
}

}  // namespace dyseg
