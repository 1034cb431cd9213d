// Whole jobs with --precision bf16 on the CPU.
#include <nlohmann/json.hpp>
#include <opencv2/core.hpp>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/support/files.h>

#include "support/cpu_bf16.h"

namespace dyseg::test {
namespace {

class Bf16Jobs : public OnBf16Engines {
 protected:
  Bf16Jobs() { write_demo_dataset(dir / "scenes", 4, 2); }

  JobOptions job_in(const std::string& precision) const {
    return {
        .config = source_path("configs/demo.yml"),
        .opts = {"train_dataset.dataset_root=" + dir / "scenes", "val_dataset=null", "model.backbone.base_channels=4",
                 "model.pp_out_channels=8", "train_dataset.transforms.1.crop_size=64"},
        .device = "cpu",
        .precision = precision};
  }

  TrainOptions into(const std::string& folder) const {
    return {.save_dir = dir / folder, .log_iters = 1, .iters = 3, .batch_size = 2};
  }

  TempDir dir;
};

TEST_P(Bf16Jobs, ATransformerStartsFromNearlyTheSameLoss) {
  configure(Device::cpu(), {});
  const auto first_loss = [&](const std::string& precision) {
    JobOptions job = job_in(precision);
    job.opts.insert(
        job.opts.end(),
        {"train_dataset.transforms.1.crop_size=32",
         "model={type: DINOv2, backbone: {type: DINOv2_small, head_channels: 8, blocks: 4}}", "loss.coef=[1]"});
    TrainOptions options = into(precision);
    options.iters = 1;
    train(job, options);
    const std::string records = read_file(dir / precision + "/metrics.jsonl");
    return nlohmann::json::parse(records.substr(0, records.find('\n')))["loss"].get<double>();
  };
  const double exact = first_loss("fp32");
  EXPECT_THAT(first_loss("bf16"), AllOf(testing::Ne(exact), testing::DoubleNear(exact, 0.01 * exact)));
  EXPECT_EQ(options_of(Device::cpu()).precision, Precision::Fp32);
}

TEST_P(Bf16Jobs, ResumingIsExactAndKeptWeightsChangeNoAnswer) {
  TrainOptions whole = into("whole");
  whole.save_interval = 1;
  train(job_in("bf16"), whole);
  TrainOptions rest = into("rest");
  rest.resume_model = dir / "whole/iter_1";
  train(job_in("bf16"), rest);
  EXPECT_TRUE(read_file(dir / "whole/iter_3/model.safetensors") == read_file(dir / "rest/iter_3/model.safetensors"));

  const cv::Mat image = read_bgr(dir / "scenes/images/val_000.png");
  const cv::Mat exact = Predictor(dir / "whole", {.device = "cpu", .precision = "fp32"}).probabilities(image);
  const Predictor rounded(dir / "whole", {.device = "cpu", .precision = "bf16"});
  const cv::Mat first = rounded.probabilities(image);
  EXPECT_THAT(cv::norm(first, exact, cv::NORM_L2 | cv::NORM_RELATIVE), AllOf(testing::Gt(0), testing::Lt(0.03)));
  for (int i = 0; i < 4; ++i) EXPECT_EQ(cv::norm(rounded.probabilities(image), first), 0) << i;
}

INSTANTIATE_TEST_SUITE_P(Engines, Bf16Jobs, OnBf16Engines::both(), OnBf16Engines::name);

}  // namespace
}  // namespace dyseg::test
