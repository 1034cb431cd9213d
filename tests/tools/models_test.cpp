// Each model in the program, and what PaddleSeg's users bring with them.
#include <cmath>
#include <filesystem>
#include <numeric>

#include <nlohmann/json.hpp>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/ops/ops.h>

#include "models/thin_models.h"
#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

using testing::Not;

class EachModelsJob : public ProgramTest, public testing::WithParamInterface<const char*> {};

class AnyModelsJob : public EachModelsJob {};

TEST_P(AnyModelsJob, LearnsFromUnlabelledImagesResumesAndPredicts) {
  const std::string flags = " --device cpu --iters 2 --save_interval 1" + opts_for(GetParam());
  succeed("train --config weak_to_strong.yml --save_dir weak" + flags);
  succeed("train --config adversarial.yml --do_eval" + flags);
  succeed("train --config adversarial.yml --resume_model output/iter_1 --save_dir again" + flags);
  EXPECT_TRUE(same_bytes("output/iter_2/model.safetensors", "again/iter_2/model.safetensors"));
  succeed("infer scenes/images/val_000.png --model_path again --device cpu");
  const cv::Mat mask = Predictor(dir / "again", {"cpu"})(read_bgr(dir / "scenes/images/val_000.png"));
  EXPECT_EQ(samples_of(mask), samples_of(read_label(dir / "output/result/pseudo_color_prediction/val_000.png")));
}

TEST_P(EachModelsJob, KeepsItsLimitAndItsAnswers) {
  const std::string train = "train --config job.yml --device cpu --threads 2 --iters 2 --batch_size 4" +
                            opts_for(GetParam()) + " train_dataset.transforms.1.crop_size=384 --save_dir ";
  int64_t limit = (number_after("training: ", succeed(train + "free")) - kReserveMib) * 9 / 10;
  Outcome tight = run(fmt::format("{}tight --memory_limit {}MiB", train, limit));
  if (tight.status != 0) {
    limit = number_after("even with recomputation. Use --memory_limit ", tight.output);
    tight = run(fmt::format("{}tight --memory_limit {}MiB", train, limit));
  }
  ASSERT_THAT(tight.output, HasSubstr("ops again"));
  EXPECT_LE(tight.peak_mib, limit);
  EXPECT_TRUE(same_bytes("free/iter_2/model.safetensors", "tight/iter_2/model.safetensors"));

  // Until batch norm's statistics have settled, logits reach 1e12, where rounding decides the masks.
  succeed("train --config job.yml --device cpu --iters 60" + opts_for(GetParam()));
  write_image(dir / "large.png", random_pixels(4500, 700, CV_8UC3));
  const std::string infer = "infer large.png --device cpu --threads 2 --save_dir ";
  const int64_t whole = number_after("inference: ", succeed(infer + "whole"));
  const Outcome tiled = run(fmt::format("{}tiled --memory_limit {}MiB", infer, whole - 10));
  EXPECT_THAT(tiled.output, HasSubstr("exact tiles"));
  EXPECT_LE(tiled.peak_mib, whole - 10);
  const auto mask = [&](const std::string& name) {
    return read_label(dir / (name + "/pseudo_color_prediction/large.png"));
  };
  EXPECT_LT(cv::countNonZero(mask("whole") != mask("tiled")), 100);
}

INSTANTIATE_TEST_SUITE_P(Thin, EachModelsJob, each_thin_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(Long, EachModelsJob, each_further_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(Thin, AnyModelsJob, each_thin_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(Further, AnyModelsJob, each_further_model(), name_of_model);
INSTANTIATE_TEST_SUITE_P(Untiled, AnyModelsJob, each_untiled_model(), name_of_model);

class Transformers : public ProgramTest {};

TEST_F(Transformers, RunInWindowsWhereMemoryOrTimeWouldRunOut) {
  succeed("train --config job.yml --device cpu --iters 1 --save_dir mix" + opts_for("SegFormer"));
  write_image(dir / "large.png", random_pixels(2200, 700, CV_8UC3));
  const Outcome limited = run("infer large.png --device cpu --threads 2 --model_path mix --memory_limit 200MiB");
  EXPECT_THAT(limited.output, AllOf(HasSubstr("attention (backbone.block1.0)"), HasSubstr("sliding windows")));
  EXPECT_EQ(limited.status, 0);
  EXPECT_LE(limited.peak_mib, 200);
  succeed("train --config job.yml --device cpu --iters 1" + opts_for("DINOv2") +
          " model.backbone.patch_pixels=4 model.backbone.head_channels=4");
  write_image(dir / "long.png", random_pixels(2100, 128, CV_8UC3));
  write_image(dir / "wide.png", random_pixels(126, 2100, CV_8UC3));
  EXPECT_THAT(succeed("infer long.png wide.png --device cpu"),
              AllOf(HasSubstr("\tlong.png is too large"), HasSubstr("\twide.png is too large"),
                    HasSubstr("sliding windows of 1024")));
}

class FromPaddleSeg : public ProgramTest {};

TEST_F(FromPaddleSeg, DryRunShowsWhereValuesComeFromAndNeedsNoDataOrWeights) {
  std::filesystem::remove_all(dir / "scenes");
  const std::string dry =
      "train --config adversarial.yml --dry_run --batch_size 3 --opts model.pretrained=missing.pdparams ";
  EXPECT_THAT(succeed(dry), AllOf(testing::ContainsRegex("batch_size: 3 +# --batch_size"),
                                  testing::ContainsRegex("iters: 6 +# job.yml:4"),
                                  testing::ContainsRegex("momentum: 0.9 +# [^ ]*pspnet_resnet50_vd.yml"),
                                  HasSubstr("Planned peak memory of training")));
  EXPECT_FALSE(exists("output"));
  EXPECT_THAT(expect_exit(2, dry + "loss.coef=[1]"), HasSubstr("the model has 2 outputs"));
  EXPECT_THAT(expect_exit(2, dry + "test_config.is_slid=true"), HasSubstr("is_slide"));
  EXPECT_THAT(expect_exit(2, dry + "--memory_limit 20MiB"), HasSubstr("--memory_limit"));
}

TEST_F(FromPaddleSeg, FlagsWorkOrSayWhyNot) {
  EXPECT_THAT(succeed("train --config job.yml --iters 1 --device cpu --precision fp16 --amp_level O2 --data_format "
                      "NHWC --repeats 3 --to_static_training"),
              AllOf(HasSubstr("For fp16"), HasSubstr("--amp_level has no"), HasSubstr("--data_format has no"),
                    HasSubstr("--repeats has no"), HasSubstr("--to_static_training has no")));
  EXPECT_THAT(succeed("train --config job.yml --dry_run --device cpu --fp16"), HasSubstr("For fp16"));
  EXPECT_THAT(expect_exit(2, "train --config job.yml --profiler_options 'batch_range=[1,2]'"),
              HasSubstr("dyseg bench"));
  const std::string predict =
      "predict --image_path scenes/images/val_000.png --device cpu --device_id 0 --custom_color ";
  succeed(predict + "1 2 3 4 5 6");
  const Palette palette =
      RasterReader(dir / "output/result/pseudo_color_prediction/val_000.png").stored().header.palette;
  EXPECT_THAT(Palette(palette.begin(), palette.begin() + 3),
              ElementsAre(Color{1, 2, 3}, Color{4, 5, 6}, class_palette(3)[2]));
  for (const char* colors : {"1 2", "1 2 256", "1 2 0.5"})
    EXPECT_THAT(expect_exit(2, predict + colors), HasSubstr("--custom_color takes"));
}

/// A barely trained model's logits lie so far apart that float32 probabilities tie at 0 and 1.
double log_odds(const std::vector<float>& logits, size_t pixels, size_t pixel, size_t of_class) {
  double others = 0;
  for (size_t c = 0; c < logits.size() / pixels; ++c) {
    if (c != of_class) others += std::exp(double{logits[c * pixels + pixel]} - logits[of_class * pixels + pixel]);
  }
  return -std::log(others);
}

TEST_F(FromPaddleSeg, AucIsTheChanceThatAClassRanksFirst) {
  succeed("train --config job.yml --iters 20");
  dir.write("scenes/val.txt", "images/val_000.png labels/val_000.png\n");
  succeed("infer scenes/images/val_000.png --save_logits");
  const std::vector<float> logits = read_npy(dir / "output/result/logits/val_000.npy").to_vector();
  const std::vector<double> labels = samples_of(read_label(dir / "scenes/labels/val_000.png"));
  std::vector<double> areas;
  for (size_t c = 0; c < 6; ++c) {
    std::array<std::vector<double>, 2> by_truth;
    for (size_t p = 0; p < labels.size(); ++p) {
      if (labels[p] != 255)
        by_truth[labels[p] == static_cast<double>(c) ? 1 : 0].push_back(log_odds(logits, labels.size(), p, c));
    }
    std::ranges::sort(by_truth[0]);
    double in_order = 0;
    for (const double score : by_truth[1])
      in_order += static_cast<double>(std::ranges::lower_bound(by_truth[0], score) - by_truth[0].begin());
    if (!by_truth[1].empty()) areas.push_back(in_order / static_cast<double>(by_truth[0].size() * by_truth[1].size()));
  }
  for (const char* flag : {"--auc_roc", "--auc_roc True", "--opts test_config.auc_roc=true"}) {
    EXPECT_THAT(succeed(fmt::format("val {} --config job.yml --json scores.json", flag)), HasSubstr("Auc_roc: "));
    EXPECT_NEAR(nlohmann::json::parse(read_file(dir / "scores.json"))["auc_roc"],
                std::accumulate(areas.begin(), areas.end(), 0.0) / static_cast<double>(areas.size()), 1e-3);
  }
  EXPECT_THAT(succeed("val --auc_roc False --config job.yml"), Not(HasSubstr("Auc_roc")));
}

TEST_F(FromPaddleSeg, TheMovingAverageIsScoredKeptAndResumed) {
  const std::string train = "train --config job.yml --do_eval --save_interval 2 --accumulate_steps 2 ";
  const std::string log = succeed(train + "--use_ema");
  EXPECT_THAT(log, AllOf(HasSubstr("global batch of 4"), HasSubstr("The EMA model with the best")));
  EXPECT_THAT(read_file(dir / "output/metrics.jsonl"), HasSubstr("ema_eval"));
  const std::string best = fmt::format("output/iter_{}/ema_model.safetensors", number_after("was saved at iter ", log));
  EXPECT_TRUE(same_bytes(best, "output/ema_best_model/model.safetensors"));
  EXPECT_FALSE(same_bytes("output/iter_6/ema_model.safetensors", "output/iter_6/model.safetensors"));
  succeed("infer scenes/images/val_000.png --model_path output/ema_best_model");

  succeed(train + "--use_ema --resume_model output/iter_4 --save_dir again");
  for (const std::string file : {"/iter_6/ema_model.safetensors", "/ema_best_model/model.safetensors"})
    EXPECT_TRUE(same_bytes("output" + file, "again" + file)) << file;
  succeed(train + "--resume_model output/iter_4 --save_dir kept");
  EXPECT_TRUE(same_bytes("output/iter_6/ema_model.safetensors", "kept/iter_6/ema_model.safetensors"));
  succeed(train + "--resume_model output/iter_4 --save_dir without --opts use_ema=false");
  EXPECT_FALSE(exists("without/iter_6/ema_model.safetensors"));
  EXPECT_TRUE(same_bytes("output/iter_6/model.safetensors", "without/iter_6/model.safetensors"));
  succeed(train + "--overwrite");
  EXPECT_FALSE(exists("output/ema_best_model"));
}

using LongList = ProgramTest;

TEST_F(LongList, ListModelsComparesThemAndNamesConfigsThatLoad) {
  const std::string table = succeed("list models");
  EXPECT_THAT(
      table, AllOf(testing::ContainsRegex("UNet +13.4 M +[0-9]+ ms +[0-9]+ MiB +65.00"), HasSubstr("PaddleSeg's own")));
  for (size_t end = table.find(".yml"); end != std::string::npos; end = table.find(".yml", end + 1)) {
    const size_t start = table.rfind(' ', end) + 1;
    succeed("train --dry_run --device cpu --config " +
            source_path("configs/" + table.substr(start, end - start) + ".yml"));
  }
}

}  // namespace
}  // namespace dyseg::test
