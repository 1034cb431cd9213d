// The models besides PSPNet. tests/parity compares their numbers with PaddleSeg's.
#include <cmath>

#include <dyseg/engine/infer/tiles/tiling.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/registry.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/optimizer.h>

#include "models/thin_models.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

Value config_of(const std::string& options, int classes = 3) {
  return yaml(fmt::format("{{num_classes: {}, {}}}", classes, options));
}

/// With weights of a size that lets the image show in the logits.
Model model_to_evaluate(const std::string& options) {
  Model model({config_of(options), {}, {}, {}}, Device::cpu());
  model.network->initialize(Device::cpu(), RandomKey(1));
  NamedTensors larger;
  for (const auto& [name, tensor] : model.network->parameters()) {
    if (tensor.rank() == 4)
      larger[name] =
          random_tensor(tensor.shape(), larger.size()) * std::sqrt(1.5F / static_cast<float>(tensor.shape().stride(0)));
  }
  model.network->load(larger, Device::cpu());
  model.network->set_training(false);
  return model;
}

double tiling_error(const Model& model, Size2 size, Size2 tile, const Stash& features) {
  const NoGrad no_grad;
  const Tensor pixels = random_tensor({1, 3, size.height, size.width}, 1);
  accumulate(pixels, resize_like(random_tensor({1, 3, 3, 3}, 2), pixels));  // So that no tile's means are the image's.
  const Field image{size, [&](const Box& box) { return cut(pixels, Box::of(size), box); }};
  const Tensor tiled = tiled_logits({model, pixels.shape(), false}, image, {tile, features}).read(Box::of(size));
  const PlainOps plain;
  const Tensor whole = (*model.network)(pixels).front().full_size();
  return relative_error(tiled - mean(whole, {2, 3}), whole - mean(whole, {2, 3}));
}

TEST(Models, HavePaddleSegsTensorCounts) {
  const std::vector<std::tuple<std::string, size_t, int64_t>> expected{
      {"type: DeepLabV3, backbone: {type: ResNet50_vd}", 312, 39'068'531},
      {"type: DeepLabV3P, backbone: {type: ResNet50_vd}", 360, 26'723'395},
      {"type: UNet", 110, 13'406'227},
      {"type: UNet, use_deconv: true", 118, 12'579'091},
      {"type: FCN, backbone: {type: HRNet_W18}", 1533, 9'641'119},
      {"type: FCN, backbone: {type: HRNet_W48}", 1533, 65'859'379},
      {"type: OCRNet, backbone: {type: HRNet_W18}", 1583, 12'083'122},
      {"type: PPLiteSeg, backbone: {type: STDC1}, arm_out_chs: [32, 64, 128], seg_head_inter_chs: [32, 64, 64]", 250,
       8'141'600},
      {"type: PPLiteSeg, backbone: {type: STDC2}", 370, 12'366'464},
      {"type: SegFormer, backbone: {type: MixVisionTransformer_B0}, embedding_dim: 256", 191, 3'719'027},
      {"type: SegFormer, backbone: {type: MixVisionTransformer_B5}, embedding_dim: 768", 1067, 84'607'955},
      {"type: BiSeNetV2", 356, 2'516'455},
      {"type: FastSCNN", 246, 1'420'342},
      {"type: GCNet, backbone: {type: ResNet50_vd}", 311, 49'632'007},
      {"type: LPSNet, depths: [1, 3, 3, 10, 10], channels: [8, 24, 48, 96, 96], scale_ratios: [1, 0.25]", 272,
       3'375'363},
      {"type: LRASPP, backbone: {type: MobileNetV3_large_x1_0_os8}", 285, 2'924'198},
      {"type: PPMobileSeg, backbone: {type: MobileSeg_Tiny}", 453, 1'458'631},
      {"type: SFNet, backbone: {type: ResNet18_vd}", 194, 13'793'907},
      {"type: STDCSeg, backbone: {type: STDC1}, use_boundary_2: true, use_boundary_4: true, use_boundary_16: true", 253,
       8'925'853},
      // With the first bases, which PaddleSeg does not store.
      {"type: SegNeXt, backbone: {type: MSCAN_T}, decoder_cfg: {ham_channels: 256}", 519 + 1, 4'229'747},
      // Without the two layers that it never runs.
      {"type: UPerNet, backbone: {type: ResNet101_vd}, enable_auxiliary_loss: true", 616 - 7,
       101'954'969 - (9 * 2048 + 2 + 19) * 512 - 19},
      // Without the mask token and the head's one unused unit, which the authors' files have.
      {"type: DINOv2, backbone: {type: DINOv2_small}", 222 + 58, 22'056'576 - 384 + 2'738'931 - 73'856}};
  for (const auto& [options, tensors, values] : expected) {
    const auto model = build<SegmentationModel>(config_of(options, 19));
    int64_t count = 0;
    for (const auto& [name, parameter] : model->parameters()) count += parameter.count();
    EXPECT_EQ(model->state().size(), tensors) << options;
    EXPECT_EQ(count, values) << options;
  }
}

TEST(Models, NameTheOptionThatCannotWork) {
  const auto refusal = [](const std::string& options) {
    return input_error([&] { build<SegmentationModel>(config_of(options)); });
  };
  EXPECT_THAT(refusal("type: PointRend"), HasSubstr("DeepLabV3, DeepLabV3P, FCN, FastSCNN"));
  EXPECT_THAT(refusal("type: SFNet, backbone: {type: ResNet18}, enable_auxiliary_loss: True"),
              HasSubstr("one of false"));
  EXPECT_THAT(refusal("type: SegNeXt, backbone: {type: MSCAN_T}, decoder_cfg: {chanels: 32}"), HasSubstr("'channels'"));
  EXPECT_THAT(refusal("type: SegNeXt, backbone: {type: MSCAN_T}, decoder_cfg: {channels: 8}"),
              HasSubstr("multiple of 32"));
  EXPECT_THAT(refusal("type: LRASPP, backbone: {type: STDC1}, backbone_indices: [0, 4]"), HasSubstr("2 numbers for 2"));
  EXPECT_THAT(refusal("type: LPSNet, depths: [1, 1], channels: 8, scale_ratios: 1"), HasSubstr("1 numbers for 2"));
  EXPECT_THAT(refusal("type: DeepLabV3P, backbone: {type: HRNet_W18}"), HasSubstr("has stages 0 to 0, not 3"));
  EXPECT_THAT(refusal("type: DeepLabV3P, backbone: {type: STDC1}, backbone_indices: [4]"),
              HasSubstr("[shallow stage, deep stage]"));
  EXPECT_THAT(refusal("type: PPLiteSeg, backbone: {type: STDC1}, arm_out_chs: [8, 8]"), HasSubstr("2 numbers for 3"));
  EXPECT_THAT(refusal("type: FCN, backbone: {type: HRNet_W18, has_se: true}"), HasSubstr("has_se"));
  EXPECT_THAT(refusal("type: DINOv2, backbone: {type: ResNet18}"), HasSubstr("stages of one size"));
  EXPECT_THAT(refusal("type: DINOv2, backbone: {type: DINOv2_small, blocks: 6}"), HasSubstr("a multiple of 4"));
}

TEST(Models, TakePaddleSegsOddTensors) {
  const auto unet = build<SegmentationModel>(config_of(kThinModels.at("UNet")));
  NamedTensors stored = unet->state();
  stored["conv.weight"] = stored["cls.weight"];
  unet->adapt_stored(stored);
  EXPECT_EQ(stored.size(), unet->state().size());
  const auto lite = build<SegmentationModel>(config_of(kThinModels.at("PPLiteSeg")));
  stored = {{"ppseg_head.arm_list.0._scale", full({1}, 2, Device::cpu())}};
  lite->adapt_stored(stored);
  EXPECT_EQ(stored.at("ppseg_head.arm_list.0._scale").item(), 2);
  EXPECT_EQ(stored.at("ppseg_head.arm_list.2._scale").item(), 1);
}

TEST(Models, DropWhatPaddleSegStoresAndNeverRuns) {
  const auto adapted = [](const std::string& name, const std::vector<std::string>& tensors) {
    NamedTensors stored;
    for (const std::string& tensor : tensors) stored[tensor] = zeros({}, Device::cpu());
    build<SegmentationModel>(config_of(kThinModels.at(name)))->adapt_stored(stored);
    std::vector<std::string> names;
    for (const auto& entry : stored) names.push_back(entry.first);
    return names;
  };
  EXPECT_THAT(adapted("STDCSeg", {"cp.backbone.a", "cp.arm16.a", "conv_out_sp2.conv_out.bias"}),
              ElementsAre("backbone.a", "cp.arm16.a"));
  EXPECT_THAT(adapted("UPerNet", {"head.conv_last.1.bias", "head.conv_seg.bias"}), ElementsAre("head.conv_seg.bias"));
  EXPECT_THAT(adapted("SegNeXt", {}), ElementsAre("decode_head.hamburger.bases"));
}

TEST(Models, VariantsRunInExactTiles) {
  for (const std::string& options : {kThinModels.at("UNet") + ", use_deconv: true, align_corners: true",
                                     kThinModels.at("PPLiteSeg") + ", arm_type: UAFM_ChAtten, resize_mode: nearest",
                                     kThinModels.at("LRASPP") + ", use_gap: false, resize_mode: nearest"})
    EXPECT_LT(tiling_error(model_to_evaluate(options), {301, 277}, 100, {}), 1e-4) << options;
}

TEST(Dinov2, TakesAnySizeAndAFrozenEncoderLearnsNothing) {
  const auto model =
      build<SegmentationModel>(config_of("type: DINOv2, head: linear, backbone: {type: DINOv2_small, head_channels: 4, "
                                         "blocks: 4, patch_pixels: 9, frozen: true}"));
  model->initialize(Device::cpu(), RandomKey(0));
  EXPECT_EQ((*model)(random_tensor({1, 3, 1, 1}, 0)).front().coarse.plane(), Size2(1, 1));
  const Logits logits = (*model)(random_tensor({2, 3, 27, 46}, 1)).front();
  EXPECT_EQ(logits.coarse.plane(), Size2(3, 6));
  sum(logits.coarse).backward();
  for (const auto& [name, parameter] : model->parameters())
    EXPECT_EQ(parameter.grad().defined(), name.starts_with("head.")) << name;
}

TEST(SmpDecoders, TakeEveryBackboneAtAnOddSize) {
  for (const Component* backbone : registered_components()) {
    if (backbone->kind != Backbone::kKind) continue;
    for (const std::string decoder : {"SmpUnet", "SmpFPN", "SmpUPerNet"}) {
      SCOPED_TRACE(decoder + " on " + backbone->name);
      const auto model =
          build<SegmentationModel>(config_of(fmt::format("type: {}, backbone: {{type: {}}}", decoder, backbone->name)));
      const Tensor logits = (*model)(empty({2, 3, 131, 97}, Device::meta())).front().coarse;
      const int64_t finest = backbone->name.starts_with("MobileSeg") ? 16 : 4;
      EXPECT_NEAR(logits.size(2), decoder == "SmpUnet" ? 131 : 131 / finest, 1);
    }
  }
}

TEST(SegNeXt, DrawsItsBasesOnlyInTraining) {
  const Model model = model_to_evaluate(kThinModels.at("SegNeXt") + ", backbone_indices: [0]");
  std::vector<std::vector<float>> drawn;
  const OpObserver observer([&](const Op& op, const Tensor& output) {
    if (op.name() == std::string("random_uniform")) drawn.push_back(output.to_vector());
  });
  const auto logits = [&] { return (*model.network)(random_tensor({2, 3, 40, 40}, 1)).front().coarse.to_vector(); };
  EXPECT_EQ(logits(), logits());
  ASSERT_THAT(drawn, testing::IsEmpty());
  model.network->set_training(true);
  EXPECT_NE(logits(), logits());
  ASSERT_EQ(drawn.size(), 2);
  EXPECT_NE(drawn[0], drawn[1]);
  EXPECT_THAT(drawn[0], testing::Each(AllOf(testing::Ge(0), testing::Lt(1))));
  EXPECT_NEAR(mean(from_vector({std::ssize(drawn[0])}, drawn[0])).item(), 0.5, 0.05);
}

class EachModel : public testing::TestWithParam<const char*> {};

TEST_P(EachModel, TilesEqualTheWholeImage) {
  const Model model = model_to_evaluate(kThinModels.at(GetParam()));
  EXPECT_LT(tiling_error(model, {640, 704}, 224, {}), 1e-4);
  RandomStream random(RandomKey(7));
  for (int trial = 0; trial < 6; ++trial) {
    const TempDir dir;
    const Size2 size(random.integer(40, 200), random.integer(40, 200));
    EXPECT_LT(tiling_error(model, size, {random.integer(32, 90), random.integer(32, 90)},
                           {static_cast<Stash::Kind>(trial % 3), dir.path()}),
              1e-4)
        << size.height << " x " << size.width;
  }
}

class AnyModel : public EachModel {};

TEST_P(AnyModel, LearnsABatchWithEveryParameter) {
  const auto model = build<SegmentationModel>(config_of(kThinModels.at(GetParam())));
  model->initialize(Device::cpu(), RandomKey(0));
  const Criterion criterion(yaml("{types: [{type: CrossEntropyLoss}], coef: " + coefficients_for(GetParam()) + "}"),
                            model->output_count(), 3, 255);
  const auto optimizer = build<Optimizer>(yaml("type: Adam"));
  const Tensor images = resize(random_tensor({2, 3, 2, 2}, 1), 64);
  const Tensor labels = argmax(images);
  for (int step = 0; step < 60; ++step) {
    criterion((*model)(images), labels).backward();
    for (const auto& [name, parameter] : model->parameters()) ASSERT_TRUE(parameter.grad().defined()) << name;
    optimizer->step(model->parameters(),
                    std::set<std::string>{"DINOv2", "SmpUPerNet"}.contains(GetParam()) ? 0.005 : 0.02);
    model->clear_grads();
  }
  EXPECT_GT(mean(cast(compare(argmax((*model)(images).front()), Comparison::Equal, labels), DType::Float32)).item(),
            0.9);
}

INSTANTIATE_TEST_SUITE_P(Thin, EachModel, each_thin_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(Further, EachModel, each_further_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(Thin, AnyModel, each_thin_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(Further, AnyModel, each_further_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(Untiled, AnyModel, each_untiled_model(), name_of_model);

}  // namespace
}  // namespace dyseg::test
