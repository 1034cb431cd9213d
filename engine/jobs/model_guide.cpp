#include <dyseg/data/datasets/yaml.h>
#include <dyseg/engine/infer/forward_pass.h>
#include <dyseg/engine/jobs/benchmark.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr int64_t kSide = 512, kBatch = 2, kClasses = 19;

struct Entry {
  const char *config, *options;
  std::optional<double> published_miou;  ///< By PaddleSeg, on Cityscapes.
};

constexpr Entry kEntries[] = {
    {"lpsnet_m", "type: LPSNet, depths: [1, 3, 3, 10, 10], channels: [8, 24, 48, 96, 96], scale_ratios: [1, 0.25]",
     75.29},
    {"fast_scnn", "type: FastSCNN", 69.31},
    {"pp_mobileseg_tiny", "type: PPMobileSeg, backbone: {type: MobileSeg_Tiny}", std::nullopt},
    {"pp_liteseg_stdc1",
     "type: PPLiteSeg, backbone: {type: STDC1}, arm_out_chs: [32, 64, 128], seg_head_inter_chs: [32, 64, 64]", 77.04},
    {"bisenet_v2", "type: BiSeNetV2", 73.19},
    {"stdc1_seg", "type: STDCSeg, backbone: {type: STDC1}", 74.74},
    {"smp_unet_mobilenet_v3", "type: SmpUnet, backbone: {type: MobileNetV3_large_100}", std::nullopt},
    {"lraspp_mobilenet_v3", "type: LRASPP, backbone: {type: MobileNetV3_large_x1_0_os8}", 72.33},
    {"segnext_t", "type: SegNeXt, backbone: {type: MSCAN_T}, decoder_cfg: {ham_channels: 256, ham_kwargs: {MD_R: 16}}",
     81.04},
    {"segformer_b0", "type: SegFormer, backbone: {type: MixVisionTransformer_B0}, embedding_dim: 256", 76.73},
    {"camvid_dinov2", "type: DINOv2, backbone: {type: DINOv2_small}", std::nullopt},
    {"fcn_hrnet_w18", "type: FCN, backbone: {type: HRNet_W18}", 78.97},
    {"smp_fpn_resnet50", "type: SmpFPN, backbone: {type: ResNet50}", std::nullopt},
    {"sfnet_resnet18_vd", "type: SFNet, backbone: {type: ResNet18_vd}", 78.72},
    {"smp_upernet_convnext_tiny", "type: SmpUPerNet, backbone: {type: ConvNeXt_tiny}", std::nullopt},
    {"ocrnet_hrnet_w18", "type: OCRNet, backbone: {type: HRNet_W18}", 80.67},
    {"unet", "type: UNet", 65.00},
    {"upernet_resnet50_vd",
     "type: UPerNet, backbone: {type: ResNet50_vd, output_stride: 32}, enable_auxiliary_loss: true", std::nullopt},
    {"gcnet_resnet50_vd", "type: GCNet, backbone: {type: ResNet50_vd}", 79.50},
    {"deeplabv3p_resnet50_vd",
     "type: DeepLabV3P, backbone: {type: ResNet50_vd, multi_grid: [1, 2, 4]}, aspp_ratios: [1, 12, 24, 36]", 80.36},
    {"deeplabv3_resnet50_vd",
     "type: DeepLabV3, backbone: {type: ResNet50_vd, multi_grid: [1, 2, 4]}, aspp_ratios: [1, 12, 24, 36]", 79.90},
    {"pspnet_resnet50_vd", "type: PSPNet, backbone: {type: ResNet50_vd}", 78.83}};

/// With the weights, their gradients and one running average of those.
size_t training_bytes(const ModelCard& card) {
  return dry_run_peak(Device::cpu(), [&] {
    const Model model(card, Device::meta());
    std::vector<Tensor> averages;
    for (const auto& [name, parameter] : model.network->parameters()) averages.push_back(empty_like(parameter));
    const Tensor labels = empty({kBatch, kSide, kSide}, Device::meta(), DType::Int32);
    Tensor loss = zeros({}, Device::meta());
    for (const Logits& logits : (*model.network)(empty({kBatch, 3, kSide, kSide}, Device::meta())))
      loss = loss + (logits.coarse.size(1) == kClasses ? cross_entropy(logits, labels) : mean(logits.full_size()));
    loss.backward();
  });
}

double seconds_per_image(const Model& model) {
  model.network->initialize(model.device, RandomKey(0));
  model.network->set_training(false);
  ForwardPass forward(model);
  const Tensor image = full({1, 3, kSide, kSide}, 0.5, model.device);
  forward.labels(image);
  const Stopwatch clock;
  forward.labels(image);
  return clock.seconds();
}

std::string row_of(const Entry& entry) {
  const ModelCard card{
      parse_yaml(fmt::format("{{num_classes: {}, {}}}", kClasses, entry.options), {}, LineNumbers::Hidden), {}, {}, {}};
  const Model model(card, Device::cpu());
  double values = 0;
  for (const auto& [name, parameter] : model.network->parameters()) values += static_cast<double>(parameter.count());
  const Value& backbone = card.model["backbone"]["type"];
  return fmt::format("{:<11} {:<26} {:>8.1f} M {:>6.0f} ms {:>9} {:>6}  {}.yml\n", card.model["type"].as_text(),
                     backbone.is_null() ? "" : backbone.as_text(), values / 1e6, 1000 * seconds_per_image(model),
                     format_bytes(training_bytes(card)),
                     entry.published_miou ? fmt::format("{:.2f}", *entry.published_miou) : "", entry.config);
}

}  // namespace

std::string model_guide() {
  set_thread_count(threads_within_quota());
  std::string table = fmt::format("{:<11} {:<26} {:>10} {:>9} {:>9} {:>6}  {}\n", "model", "backbone", "parameters",
                                  "time", "memory", "mIoU", "in configs/");
  for (const Entry& entry : kEntries) table += row_of(entry);
  return table + fmt::format(
                     "\nTime: one image of {0} x {0} on this machine's CPU, with {1} threads.\n"
                     "Memory: the tensors of a training step on {2} such images, without recomputation.\n"
                     "mIoU: PaddleSeg's own published score on Cityscapes, with its weights and recipe; not dyseg's.\n"
                     "`dyseg list model` shows each model's options, and `dyseg list backbone` the other backbones.\n",
                     kSide, thread_count(), kBatch);
}

}  // namespace dyseg
