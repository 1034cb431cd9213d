#include <filesystem>
#include <sstream>

#include <nlohmann/json.hpp>

#include <dyseg/framework/support/files.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

class SemiSupervised : public ProgramTest, public testing::WithParamInterface<std::string> {
 protected:
  const std::string train = "train --config " + GetParam() + ".yml --device cpu ";
};

TEST_P(SemiSupervised, LogsItsTermsEvaluatesAndResumesExactly) {
  EXPECT_THAT(succeed(train + "--do_eval --save_interval 3 --log_iters 3 --save_dir whole"),
              AllOf(HasSubstr("[SEMI] iter: 6/6, loss_seg: "), HasSubstr("[EVAL] #Images: 2")));
  const std::string records = read_file(dir / "whole/metrics.jsonl");
  const auto first = nlohmann::json::parse(records.substr(0, records.find('\n')));
  EXPECT_THAT(first["accepted"].get<double>(), AllOf(testing::Gt(0), testing::Le(1)));
  succeed(train + "--resume_model whole/iter_3 --num_workers 3 --save_dir resumed");
  EXPECT_TRUE(same_bytes("whole/iter_6/model.safetensors", "resumed/iter_6/model.safetensors"));
  succeed("infer scenes/images/val_000.png --model_path resumed");
}

TEST_P(SemiSupervised, AMemoryLimitChangesNoWeight) {
  const std::string large = train +
                            "--iters 2 --batch_size 4 --opts train_dataset.transforms.1.crop_size=320 "
                            "model.backbone.base_channels=32 model.backbone.output_stride=8 --save_dir ";
  const Outcome free = run(large + "free");
  const int64_t planned = number_after("Planned peak memory of training: ", free.output) - kReserveMib;
  EXPECT_NEAR(planned, free.peak_mib, 0.15 * static_cast<double>(free.peak_mib));
  const int64_t limit = planned * 9 / 10;
  const Outcome tight = run(fmt::format("{}tight --memory_limit {}MiB", large, limit));
  ASSERT_EQ(tight.status, 0) << tight.output;
  EXPECT_THAT(tight.output, HasSubstr("ops again"));
  EXPECT_LE(tight.peak_mib, limit);
  for (const std::string file : {"model", "train_state"})
    EXPECT_TRUE(same_bytes("free/iter_2/" + file + ".safetensors", "tight/iter_2/" + file + ".safetensors"));
}

INSTANTIATE_TEST_SUITE_P(Methods, SemiSupervised, testing::Values("adversarial", "weak_to_strong", "unimatch"),
                         [](const auto& method) { return method.param; });

using UniMatchV2 = ProgramTest;

TEST_F(UniMatchV2, OnDinov2GivesTheFiguresThatPyTorchGave) {
  const std::string folder = source_path("tests/parity/unimatch_v2/");
  const auto expected = nlohmann::json::parse(read_file(folder + "pytorch.json"));
  const auto worst_error = [&](const std::string& more) {
    succeed(fmt::format("train --config {}job.yml --device cpu --seed 0 --log_iters 1 --overwrite {}", folder, more));
    std::istringstream records(read_file(dir / "output/metrics.jsonl"));
    double worst = 0;
    for (const nlohmann::json& step : expected) {
      nlohmann::json found;
      records >> found;
      for (const auto& [name, figure] : step.items())
        worst = std::max(worst, std::abs(found.at(name).get<double>() / figure.get<double>() - 1));
    }
    return worst;
  };
  // One pixel that rounds to the threshold's other side moves `accepted` by 3e-4.
  EXPECT_LT(worst_error(""), 1e-3);
  for (const std::string fault : {"semi_supervised.teacher_decay=0.1", "optimizer.backbone_lr_mult=0.05"})
    EXPECT_GT(worst_error("--opts " + fault), 3e-3) << fault;
}

using UnlabeledData = ProgramTest;

TEST_F(UnlabeledData, IsAListOrAFolderAndIsCheckedBeforeStepOne) {
  std::filesystem::create_directories(dir / "more/deeper");
  const std::string train =
      "train --config adversarial.yml --overwrite --iters 1 --opts semi_supervised.unlabeled_dataset";
  EXPECT_THAT(expect_exit(2, train + ".train_path=more"), HasSubstr("more holds no images"));
  std::filesystem::copy(dir / "scenes/images/train_000.png", dir / "more/a.png");
  EXPECT_THAT(expect_exit(2, train + ".train_path=more"),
              HasSubstr("a batch takes 2 images, but unlabeled_dataset has 1"));
  std::filesystem::copy(dir / "scenes/images/val_000.png", dir / "more/deeper/b.PNG");
  EXPECT_THAT(expect_exit(2, train + "='{dataset_root: more}' --do_eval"),
              AllOf(HasSubstr("Checked unlabeled_dataset: 2 images"),
                    HasSubstr("1 images of val_dataset are in unlabeled_dataset too")));
  succeed(train + "='{dataset_root: more}'");
  dir.write("more/c.jpg", "text");
  EXPECT_THAT(expect_exit(2, "check --config adversarial.yml --opts semi_supervised.unlabeled_dataset.train_path=more"),
              HasSubstr("more/c.jpg"));
  EXPECT_THAT(expect_exit(2, train + "='{}'"), HasSubstr("give the images as train_path"));
  EXPECT_THAT(expect_exit(2, train + "=null"), HasSubstr("needs unlabeled_dataset"));
  EXPECT_THAT(expect_exit(2, train + ".transforms='[{type: Normalize, std: 1}]'"), HasSubstr("the same Normalize"));
}

TEST_F(UnlabeledData, WhatTheMethodCannotUseIsRefused) {
  EXPECT_THAT(expect_exit(2, "train --config adversarial.yml --opts train_dataset.transforms.1.crop_size=24"),
              HasSubstr("at least 32 x 32 pixels"));
  EXPECT_THAT(expect_exit(2, "train --config adversarial.yml --opts semi_supervised.mask_t=0.3"),
              HasSubstr("Did you mean 'mask_T'?"));
  EXPECT_THAT(expect_exit(2, "train --config unimatch.yml --opts semi_supervised.strong_views=1"),
              HasSubstr("needs strong_views: 2"));
  EXPECT_THAT(expect_exit(2, "train --config unimatch.yml --opts 'model={type: UNet}' loss.coef=[1]"),
              HasSubstr("this model has none"));
  succeed("train --config job.yml --iters 1");
  EXPECT_THAT(expect_exit(2, "train --config adversarial.yml --resume_model auto"), HasSubstr("has no discriminator"));
}

}  // namespace
}  // namespace dyseg::test
