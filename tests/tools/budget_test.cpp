// What a training step of each shipped model would give a GPU to do, by `dyseg bench --device meta`.
#include <nlohmann/json.hpp>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/files.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

using nlohmann::json;

struct Budget {
  const char *model, *config;
  int bf16, tf32;  ///< Launches.
  int attentions = 0;
  double growth = 1.05, conversions = 0.03;
};

std::ostream& operator<<(std::ostream& out, const Budget& budget) { return out << budget.model; }

constexpr Budget kBudgets[] = {
    {"PSPNet", "pspnet_resnet50_vd", 750, 750},
    {"DeepLabV3", "deeplabv3_resnet50_vd", 660, 660},
    {"DeepLabV3P", "deeplabv3p_resnet50_vd", 770, 770},
    {"UNet", "unet", 280, 280},
    {"FCN", "fcn_hrnet_w18", 3150, 3150},
    {"OCRNet", "ocrnet_hrnet_w18", 3300, 3300},
    {"PPLiteSeg", "pp_liteseg_stdc1", 730, 700},
    {"SegFormer", "segformer_b0", 580, 640, 8},
    {"DINOv2", "camvid_dinov2", 800, 900, 12},
    {"BiSeNetV2", "bisenet_v2", 840, 840},
    {"FastSCNN", "fast_scnn", 600, 600},
    {"GCNet", "gcnet_resnet50_vd", 710, 710},
    // So light that rounding the image counts, and that at batch 2 its smallest sums take one launch.
    {"LPSNet", "lpsnet_m", 610, 610, 0, 1.08, 0.04},
    {"LRASPP", "lraspp_mobilenet_v3", 840, 820},
    {"PPMobileSeg", "pp_mobileseg_tiny", 1630, 1620, 8},
    {"SegNeXt", "segnext_t", 2030, 2000},
    {"SFNet", "sfnet_resnet18_vd", 620, 610},
    {"SmpFPN", "smp_fpn_resnet50", 1090, 1030},
    {"SmpUnet", "smp_unet_mobilenet_v3", 900, 870},
    {"SmpUPerNet", "smp_upernet_convnext_tiny", 720, 720},
    {"STDCSeg", "stdc1_seg", 690, 670},
    {"UPerNet", "upernet_resnet50_vd", 850, 850}};

class Counts : public ProgramTest {
 protected:
  Counts() { write_demo_dataset(dir / "many", 16, 1); }

  json count(const std::string& config, const std::string& flags) const {
    succeed(
        fmt::format("bench --config {} --device meta --json counts.json --opts train_dataset.dataset_root=many "
                    "val_dataset=null {}",
                    source_path("configs/" + config + ".yml"), flags));
    return json::parse(read_file(dir / "counts.json"));
  }
};

class ModelCounts : public Counts, public testing::WithParamInterface<Budget> {};

TEST_P(ModelCounts, StayWithinTheirBudgetAtAnyBatch) {
  const Budget& budget = GetParam();
  for (const std::string precision : {"bf16", "tf32"}) {
    SCOPED_TRACE(precision);
    const json few = count(budget.config, "batch_size=2 --precision " + precision);
    const json many = count(budget.config, "batch_size=16 --precision " + precision);
    EXPECT_LE(many["launches"], budget.growth * few["launches"].get<double>());
    for (const json& step : {few, many}) {
      EXPECT_LE(step["launches"], precision == "bf16" ? budget.bf16 : budget.tf32);
      EXPECT_GE(step["wide_bytes"], 0.9 * step["kernel_bytes"].get<double>());
      EXPECT_LT(step["conversion_bytes"], budget.conversions * step["kernel_bytes"].get<double>());
      EXPECT_EQ(step["attention_passes"], 2 * budget.attentions);
      EXPECT_EQ(step["fused_attention_passes"], precision == "bf16" ? 2 * budget.attentions : 0);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(OnAGpu, ModelCounts, testing::ValuesIn(kBudgets),
                         [](const auto& each) { return each.param.model; });

TEST(Budgets, EveryBuiltInModelHasOneAndAllItsPartsRunTuned) {
  for (const Component* component : registered_components()) {
    if (component->kind == "model") {
      EXPECT_EQ(std::ranges::count(kBudgets, component->name, &Budget::model), 1) << component->name;
    }
    if (component->kind == "model" || component->kind == "backbone" || component->kind == "loss") {
      EXPECT_TRUE(component->runs_tuned) << component->name;
    }
  }
}

TEST_F(Counts, ThePlainPathMovesMoreAndMostOfItNarrowly) {
  const json tuned = count("pspnet_resnet50_vd", "--precision bf16");
  const json plain = count("pspnet_resnet50_vd", "--precision bf16 --gpu_path plain");
  EXPECT_LE(tuned["kernel_bytes"], 10e9);
  EXPECT_GT(tuned["kernel_bytes"], 5e9) << "batch norm alone cannot do with less";
  EXPECT_GT(plain["kernel_bytes"], 10e9);
  EXPECT_LT(plain["wide_bytes"], 0.5 * plain["kernel_bytes"].get<double>());
  EXPECT_GT(plain["conversion_bytes"], 0.03 * plain["kernel_bytes"].get<double>()) << "it rounds every weight anew";
}

}  // namespace
}  // namespace dyseg::test
