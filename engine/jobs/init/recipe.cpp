#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <dyseg/engine/jobs/init/recipe.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// What the transforms must know of the model.
struct Geometry {
  int64_t stride = 1;  ///< That must divide an image's sides.
  double scale = 1;
};

int64_t raised(int64_t length, int64_t step) { return (length + step - 1) / step * step; }

/// `per_root` steps for each root of the crops that the labelled images hold.
int64_t steps_for(const RecipeFacts& facts, Size2 crop, double per_root) {
  const double crops = std::max(facts.area / static_cast<double>(crop.area()), static_cast<double>(facts.pictures));
  return std::clamp<int64_t>(std::llround(per_root * std::sqrt(crops) / 100) * 100, 500, 20'000);
}

std::string loss_lines(const char* coefficients) {
  return fmt::format(R"(
# Dice makes rare classes count. Class weights would too, but they enlarge the areas that the model finds.
loss:
  types: [{{type: MixedLoss, losses: [{{type: CrossEntropyLoss}}, {{type: DiceLoss}}], coef: [1, 1]}}]
  coef: {}
)",
                     coefficients);
}

Geometry unet(Recipe& recipe, const RecipeFacts& facts) {
  constexpr int64_t kStride = 16, kLeastBatch = 4, kMostBatch = 32;
  constexpr double kWideEnough = 16;
  const int64_t longest = facts.on_gpu ? 320 : 160;
  const auto short_side = static_cast<double>(std::min(facts.size.height, facts.size.width));
  double scale = 1;
  while (facts.shapes.thin_width * scale / 2 >= kWideEnough && short_side * scale / 2 >= static_cast<double>(longest))
    scale /= 2;
  const auto side = [&](int64_t length) {
    return std::min(longest, raised(std::llround(static_cast<double>(length) * scale), kStride));
  };
  recipe.crop = {side(facts.size.height), side(facts.size.width)};
  recipe.batch_size = std::clamp(kLeastBatch * longest * longest / recipe.crop.area(), kLeastBatch, kMostBatch);
  recipe.iterations = steps_for(facts, recipe.crop, 100);
  recipe.summary = fmt::format(
      "a U-Net, as {}", !facts.images.are_photographs
                            ? "the images are no photographs"
                            : fmt::format("the thinner classes are about {:.0f} pixels wide", facts.shapes.thin_width));
  recipe.model = fmt::format(
      R"(# It gives a logit for every pixel, and learns from scratch: pretrained encoders know photographs, and see them coarsely.
model:
  type: UNet
  base_channels: {}  # Twice as many take about three times as long.
{}
optimizer: {{type: AdamW, weight_decay: 0.01}}  # In short runs it beats SGD.
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.003, end_lr: 0, warmup_iters: 20}}
)",
      facts.on_gpu ? 32 : 16, loss_lines("[1]"));
  return {std::llround(kStride / scale), scale};
}

Geometry fast(Recipe& recipe, const RecipeFacts& facts) {
  constexpr int64_t kStride = 32;
  const bool is_fine = facts.shapes.thin_width < 8;
  const auto side = [&](int64_t length) { return std::clamp<int64_t>(length / kStride * kStride, kStride, 384); };
  recipe.weights = "hf://timm/resnet18.a1_in1k";
  recipe.crop = {side(facts.size.height), side(facts.size.width)};
  recipe.iterations = steps_for(facts, recipe.crop, 90);
  recipe.summary = "PPLiteSeg on a ResNet18";
  recipe.model = fmt::format(R"(model:
  type: PPLiteSeg
  backbone: {{type: ResNet18, output_stride: 32, pretrained: "{}"}}
  backbone_indices: {}  # The thinner classes are about {:.0f} pixels wide, so the logits lie {} apart.
  arm_out_chs: {}
  seg_head_inter_chs: 32
{}
optimizer: {{type: AdamW, weight_decay: 0.01}}  # In short runs from pretrained weights, it beats SGD.
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.001}}
)",
                             recipe.weights, is_fine ? "[0, 1, 2, 3]" : "[1, 2, 3]", facts.shapes.thin_width,
                             is_fine ? 4 : 8, is_fine ? "[32, 32, 64, 128]" : "[32, 64, 128]",
                             loss_lines(is_fine ? "[1, 0.4, 0.4, 0.4]" : "[1, 0.4, 0.4]"));
  return {kStride};
}

Geometry accurate(Recipe& recipe, const RecipeFacts& facts) {
  constexpr int64_t kCropPatches = 16, kWindowPatches = 37;
  const int64_t short_side = std::min(facts.size.height, facts.size.width);
  // Enlarging by more than a half costs much and shows little new, unless the image would not fill a crop.
  const int64_t by_objects = std::clamp<int64_t>(std::llround(1.5 * std::min(facts.shapes.thin_width, 99.0)), 9, 28);
  const int64_t patch = std::clamp<int64_t>(short_side / kCropPatches, 2, by_objects);
  recipe.weights = "hf://facebook/dinov2-small";
  recipe.crop = patch * kCropPatches;
  recipe.iterations = steps_for(facts, recipe.crop, 42);
  recipe.summary = "DINOv2, which learns most from few labelled photographs";
  recipe.model = fmt::format(R"(# Of dyseg's models, it learns most from few labelled photographs.
model:
  type: DINOv2
  backbone:
    type: DINOv2_small
    pretrained: "{}"
    # The thinner classes are about {:.0f} pixels wide, in images of {} x {}. Fewer pixels see finer, and take longer.
    patch_pixels: {}
{}
# The encoder already knows much, and forgets it at a higher rate.
optimizer: {{type: AdamW, weight_decay: 0.01, backbone_lr_mult: 0.02}}
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.0005, warmup_iters: 50}}
)",
                             recipe.weights, facts.shapes.thin_width, facts.size.width, facts.size.height, patch,
                             loss_lines("[1]"));
  recipe.test_config = fmt::format(
      "  is_slide: true  # Attention's time grows with the square of the pixels, so larger images run in windows.\n  "
      "crop_size: {}\n",
      patch * kWindowPatches);
  recipe.unlabeled = "#   teacher_decay: 0.996\n#   strong_views: 2\n#   channel_dropout: true\n";
  return {};
}

bool names_a_side(const std::string& class_name) {
  const std::string name = lower_case(class_name);
  return name.find("left") != std::string::npos || name.find("right") != std::string::npos || name.ends_with("_l") ||
         name.ends_with("_r");
}

std::string turning_lines(const RecipeFacts& facts, Size2 crop) {
  if (std::ranges::any_of(facts.masks.class_names, names_a_side))
    return "    # No flips, as the classes tell left from right.\n";
  if (facts.images.coding.form.plane == SlicePlane::Sagittal)
    return "    # No flips, as these slices show front and back.\n";
  if (facts.images.know_their_anatomy || facts.shapes.have_a_top)
    return "    - {type: RandomHorizontalFlip}  # No other flip, as the images have a top.\n";
  return fmt::format(
      "    - {{type: RandomHorizontalFlip}}  # No class keeps to the top or the bottom, so any turn is as good.\n"
      "    - {{type: RandomVerticalFlip, prob: 0.5}}\n{}",
      crop.height == crop.width ? "    - {type: RandomTranspose}\n" : "");
}

std::string distortion_line(const RecipeFacts& facts) {
  if (facts.images.are_photographs)
    return "    - {type: RandomDistort, brightness_range: 0.3, contrast_range: 0.3, saturation_range: 0.3, hue_prob: "
           "0}\n";
  return "    - {type: RandomDistort, brightness_range: 0.1, contrast_range: 0.25, saturation_prob: 0, hue_prob: 0}  # "
         "The values are measurements, so they change little.\n";
}

std::string normalizing_line(const ImageFindings& images) {
  Normalization by = images.statistics;
  if (by.mean.empty()) return "    - {type: Normalize}\n";
  for (int64_t slice = 0; by.mean.size() > 1 && slice < 2 * images.neighbors; ++slice) {
    by.mean.insert(by.mean.end(), images.statistics.mean.begin(), images.statistics.mean.end());
    by.deviation.insert(by.deviation.end(), images.statistics.deviation.begin(), images.statistics.deviation.end());
  }
  return fmt::format("    - {{type: Normalize, mean: [{:.3f}], std: [{:.3f}]}}\n", fmt::join(by.mean, ", "),
                     fmt::join(by.deviation, ", "));
}

std::string sampling_lines(const RecipeFacts& facts, int64_t batch_size) {
  constexpr double kRare = 0.1;
  std::string lines;
  if (facts.sizes_differ || facts.pictures < batch_size)
    lines += "  sampling: by_area  # The images are few, or differ in size.\n";
  if (facts.shapes.rarest_share < kRare)
    lines += fmt::format(
        "  rare_class_share: 0.33  # The rarest class has {:.2g}% of the pixels, so many crops would miss it.\n",
        100 * facts.shapes.rarest_share);
  return lines;
}

}  // namespace

RecipeFacts::RecipeFacts(const InspectedPairs& pairs, const ImageFindings& of_images, const MaskFindings& of_masks,
                         bool has_gpu)
    : images(of_images), masks(of_masks), shapes(ClassShapes::of(pairs, masks.coding)), on_gpu(has_gpu) {
  std::vector<Size2> sizes;
  for (const InspectedPair& pair : pairs) {
    if (pair.split != Split::Train) continue;
    sizes.push_back(pair.size);
    pictures += std::ssize(pair.pictures);
    area += static_cast<double>(std::ssize(pair.pictures) * pair.size.area());
  }
  std::ranges::sort(sizes, {}, &Size2::area);
  size = sizes[sizes.size() / 2];
  sizes_differ = sizes.back().area() > 2 * sizes.front().area();
}

Recipe::Kind Recipe::kind_for(const std::string& preset, const RecipeFacts& facts) {
  constexpr double kThinnestForPatches = 5;
  constexpr int64_t kLeastSideForPatches = 128;
  if (!preset.empty()) return preset == "fast" ? Kind::Fast : Kind::Accurate;
  const bool suits_patches = facts.shapes.thin_width >= kThinnestForPatches && !facts.masks.coding.numbers_objects &&
                             std::min(facts.size.height, facts.size.width) >= kLeastSideForPatches;
  return facts.images.are_photographs && suits_patches ? Kind::Accurate : Kind::UNet;
}

Recipe::Recipe(Kind kind, const RecipeFacts& facts) {
  const auto [stride, scale] = (kind == Kind::UNet ? unet : kind == Kind::Fast ? fast : accurate)(*this, facts);
  sampling = sampling_lines(facts, batch_size);
  const double spread = facts.images.are_photographs ? 0.25 : 0.125;  // Elsewhere, sizes are true and mean something.
  train_transforms =
      fmt::format(R"(    - {{type: ResizeStepScaling, min_scale_factor: {}, max_scale_factor: {}, scale_step_size: {}}}
    - {{type: RandomPaddingCrop, crop_size: [{}, {}]}}  # Width, height.
)",
                  scale * (1 - spread), scale * (1 + spread), scale * spread, crop.width, crop.height) +
      turning_lines(facts, crop) + distortion_line(facts) + normalizing_line(facts.images);
  if (stride > 1)
    val_transforms = fmt::format(
        "    - {{type: PaddingToMultiple, size_divisor: {}}}  # As the crops are. Odd sides would shift the model's "
        "maps.\n",
        stride);
  val_transforms += normalizing_line(facts.images);
  if (scale != 1)
    test_config += fmt::format(
        "  aug_eval: true\n  scales: [{}]  # No class is thin, so the model sees the images smaller, and more of them "
        "at once.\n",
        scale);
  if (facts.masks.coding.num_classes == 2)
    test_config += "  tune_thresholds: true  # So that the class gets its true area.\n";
}

}  // namespace dyseg
