// Each model through the program, on the stand-ins.
#include <filesystem>

#include <opencv2/core.hpp>

#include <dyseg/data/images/image_file.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/support/files.h>

#include "framework/cuda/fixture.h"
#include "models/thin_models.h"
#include "tools/program.h"
#include "tools/updates.h"

namespace dyseg::test {
namespace {

bool is_transformer(const std::string& model) { return model == "DINOv2" || model == "SegFormer"; }

class StandInModel : public ProgramTest, public testing::WithParamInterface<const char*> {
 protected:
  /// PSPNet is job.yml's own. More overrides may follow.
  static std::string model_opts() {
    return std::string(GetParam()) == "PSPNet" ? " --opts model.backbone.output_stride=16" : opts_for(GetParam());
  }

  std::string succeed_with(const std::string& variables, const std::string& arguments) const {
    const Outcome outcome = run(arguments, variables + " exec");
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(outcome.output,
                testing::Not(testing::AnyOf(HasSubstr("without a CUDA graph"), HasSubstr("failed its check"))));
    return outcome.output;
  }

  /// As in a trained network, most units stay clear of ReLU's bend. Otherwise those that rounding flips would outweigh
  /// a fault.
  void write_start(const std::string& train) const {
    succeed(train + " --device cpu --save_dir drawn");
    NamedTensors tensors = read_weights(dir / "drawn/iter_1/model.safetensors").tensors;
    for (const auto& [name, tensor] : tensors) {
      if (name.ends_with(".bias") && tensors.contains(name.substr(0, name.rfind('.')) + "._mean"))
        accumulate(tensor, full(tensor.shape(), 2, Device::cpu()));
    }
    std::filesystem::create_directory(dir / "start");
    write_safetensors(dir / "start/model.safetensors", {tensors, {}});
  }

  void expect_the_cpus_update() const {
    // On the job's own crops their deepest batch norms see so few values that rounding would outweigh a fault.
    const bool needs_more_pixels = std::string(GetParam()) == "PPMobileSeg" || std::string(GetParam()) == "SegNeXt";
    const std::string once = "train --config job.yml --iters 1 --batch_size 4" + model_opts() +
                             (needs_more_pixels ? " train_dataset.transforms.1.crop_size=128" : "");
    write_start(once);
    const auto error_of = [&](const std::string& name, const std::string& flags, const std::string& variables = "") {
      succeed_with(variables,
                   fmt::format("{} model.pretrained=start/model.safetensors {} --save_dir {}", once, flags, name));
      return update_error(dir / "start", dir / (name + "/iter_1"), dir / "cpu/iter_1");
    };
    error_of("cpu", "--device cpu");
    const double allowed = is_transformer(GetParam()) ? 0.02 : 0.15;  // They have next to no ReLU.
    EXPECT_LT(error_of("rounded", "--precision bf16"), allowed);
    EXPECT_GT(error_of("faulty", "--precision bf16", "STAND_IN_LOSES_AN_IMAGE=1"), allowed);
    EXPECT_LT(error_of("exact", "--precision fp32 --gpu_path plain"), allowed / 10);
  }

  /// Gives what the stand-ins ran in the graph's job.
  std::string expect_a_recipe_to_replay() const {
    const std::string train = fmt::format("train --config job.yml --use_ema --accumulate_steps 2 --iters {}", kSteps) +
                              model_opts() +
                              " train_dataset.transforms.1.crop_size=64 optimizer.backbone_lr_mult=0.5"
                              " 'optimizer.grad_clip_cfg={name: ClipGradByGlobalNorm, clip_norm: 1}' --save_dir ";
    EXPECT_THAT(succeed_with("STAND_IN_LOG=work.txt", train + "graph --precision fp16"),
                AllOf(HasSubstr("Precision: bf16"), testing::Not(HasSubstr("Checking the tuned path"))));
    succeed_with("", train + "eager --precision bf16 --gpu_path eager");
    const std::string average = fmt::format("/iter_{}/ema_model.safetensors", kSteps);
    EXPECT_TRUE(same_bytes("graph" + average, "eager" + average));
    return exists("work.txt") ? read_file(dir / "work.txt") : "";
  }

  static constexpr int kSteps = 5;
};

// One test, so that the card's first check runs once.
TEST_P(StandInModel, InBf16UpdatesAsTheCpuAndReplaysAWholeRecipeWithFusedAttention) {
  expect_the_cpus_update();
  const std::string work = expect_a_recipe_to_replay();
  if (!is_transformer(GetParam())) return;
  const int passes = kSteps * 2 * (std::string(GetParam()) == "DINOv2" ? 4 : 8);
  EXPECT_EQ(count_of("attention forward", work), passes);
  EXPECT_EQ(count_of("attention backward", work), passes);
  EXPECT_EQ(count_of("product", work), 0);
}

INSTANTIATE_TEST_SUITE_P(Thin, StandInModel, testing::Values("DINOv2", "UNet"), name_of_model);
INSTANTIATE_TEST_SUITE_P(Long, StandInModel,
                         testing::Values("SegFormer", "PSPNet", "DeepLabV3", "DeepLabV3P", "FCN", "OCRNet",
                                         "PPLiteSeg"),
                         name_of_model);

INSTANTIATE_TEST_SUITE_P(LongFurther, StandInModel, each_further_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(LongUntiled, StandInModel, testing::Values("PPMobileSeg", "SegNeXt", "SFNet"), name_of_model);

class StandInTransformer : public StandInModel {};

TEST_P(StandInTransformer, InfersOnHundredsOfSizesWithFusedAttention) {
  constexpr int kSizes = 300;
  const cv::Mat scene = read_bgr(dir / "scenes/images/val_000.png");
  std::filesystem::create_directory(dir / "sizes");
  for (int i = 0; i < kSizes; ++i)
    write_image(dir / fmt::format("sizes/{}.png", i), scene(cv::Rect(0, 0, 61 + i % 20 * 4, 61 + i / 20 * 4)).clone());
  const std::string patches = std::string(GetParam()) == "DINOv2" ? " model.backbone.patch_pixels=12" : "";
  succeed("train --config job.yml --iters 1 --device cpu" + model_opts() + patches);
  const std::string infer = "infer --save_logits ";
  succeed_with("", infer + "sizes/0.png --save_dir checked --precision bf16");
  succeed_with("STAND_IN_LOG=work.txt", infer + "sizes --save_dir gpu --precision bf16");
  const std::string work = read_file(dir / "work.txt");
  EXPECT_EQ(count_of("attention forward", work), kSizes * (patches.empty() ? 8 : 4));
  EXPECT_EQ(count_of("product", work), 0);
  succeed(infer + "sizes/99.png --save_dir cpu --device cpu");  // The last, and so padded.
  EXPECT_LT(relative_error(read_npy(dir / "gpu/logits/99.npy"), read_npy(dir / "cpu/logits/99.npy")), 0.03);
}

INSTANTIATE_TEST_SUITE_P(Long, StandInTransformer, testing::Values("DINOv2", "SegFormer"), name_of_model);

class StandInSelfCheck : public StandIn, public testing::WithParamInterface<const char*> {};

TEST_P(StandInSelfCheck, OfAModelPassesInEveryMode) { EXPECT_EQ(failures_of(fmt::format("{} job", GetParam())), 0); }

INSTANTIATE_TEST_SUITE_P(Long, StandInSelfCheck,
                         testing::Values("DINOv2", "SegFormer", "UNet", "DeepLabV3", "DeepLabV3P", "FCN", "OCRNet",
                                         "PPLiteSeg"),
                         name_of_model);

INSTANTIATE_TEST_SUITE_P(LongFurther, StandInSelfCheck, each_further_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(LongUntiled, StandInSelfCheck, testing::Values("PPMobileSeg", "SegNeXt", "SFNet"),
                         name_of_model);

class StandInPlugin : public ProgramTest {};

TEST_F(StandInPlugin, OnlyAComponentThatDeclaresNothingCostsBf16AndGraphs) {
  const std::string job = fmt::format(" --config job.yml --plugin {} --precision bf16", DYSEG_PLUGIN);
  const std::string own =
      " --opts 'model={type: SquareplusNet, backbone: {type: ResNet18_vd, base_channels: 2}}' 'loss={types: [{type: "
      "CharbonnierLoss}], coef: [1]}'";
  EXPECT_THAT(succeed("train --iters 4" + job + own),
              AllOf(HasSubstr("runs in tf32 and without CUDA graphs, because CharbonnierLoss and SquareplusNet do not"),
                    HasSubstr("Precision: tf32")));
  EXPECT_THAT(succeed(fmt::format("infer scenes/images/val_000.png --plugin {} --precision bf16", DYSEG_PLUGIN)),
              AllOf(HasSubstr("because SquareplusNet does not"), HasSubstr("Precision: tf32")));
  EXPECT_THAT(succeed("bench --device meta" + job),
              AllOf(HasSubstr("Precision: bf16"), testing::Not(HasSubstr("without CUDA graphs"))));
}

}  // namespace
}  // namespace dyseg::test
