// The program on the stand-ins.
#include <filesystem>

#include <nlohmann/json.hpp>
#include <opencv2/core.hpp>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/graph/op_scopes.h>

#include "framework/cuda/fixture.h"
#include "tools/program.h"
#include "tools/updates.h"

namespace dyseg::test {
namespace {

class StandInJob : public ProgramTest {
 protected:
  const std::string thin = " --opts model.backbone.base_channels=2 model.pp_out_channels=4";
  const std::string train =
      "train --config job.yml --iters 2 --learning_rate 0.002 --resume_model first/iter_1" + thin + " --save_dir ";

  StandInJob() { succeed("train --config job.yml --device cpu --iters 1 --batch_size 4 --save_dir first" + thin); }

  double error_of(const std::string& name) const {
    return update_error(dir / "first/iter_1", dir / (name + "/iter_2"), dir / "cpu/iter_2");
  }
};

TEST_F(StandInJob, TrainsEvaluatesAndSavesAsTheCpuDoes) {
  succeed(train + "cpu --batch_size 4 --device cpu");
  EXPECT_THAT(succeed(train + "gpu --batch_size 4 --precision fp32 --do_eval"),
              AllOf(HasSubstr("Device: cuda:0 (stand-in"), HasSubstr("on the GPU, and")));
  EXPECT_LT(error_of("gpu"), 1e-3);
  for (const std::string device : {"cpu", "cuda"}) {
    succeed(
        fmt::format("eval --config job.yml --model_path gpu --precision fp32 --is_slide --crop_size 96 96 --stride 90 "
                    "90 --device {0} --json {0}.json{1}",
                    device, thin));
  }
  const auto scores = [&](const char* name) { return nlohmann::json::parse(read_file(dir / name)); };
  EXPECT_EQ(scores("cuda.json")["class_pixels"], scores("cpu.json")["class_pixels"]);
  EXPECT_NEAR(scores("cuda.json")["acc"], scores("cpu.json")["acc"], 1e-4);
  succeed(train + "cudnn --batch_size 4 --precision fp32 --gpu_path plain --autotune");
  EXPECT_LT(error_of("cudnn"), 1e-3);
  EXPECT_THAT(succeed("infer scenes/images/val_000.png --model_path gpu --gpu_path plain"),
              AllOf(HasSubstr("Precision: tf32"), HasSubstr("--precision bf16 is faster")));
  EXPECT_THAT(succeed(train + "half --batch_size 4 --precision bf16 --fused_norm --gpu_path plain"),
              HasSubstr("Saved half/iter_2"));
}

TEST_F(StandInJob, AGraphFollowsTheTeacherAndDrawsNewChannels) {
  const std::string job = "train --config unimatch.yml --iters 5 --precision bf16" + thin +
                          " train_dataset.transforms.1.crop_size=32 --save_dir ";
  EXPECT_THAT(succeed(job + "graph"), testing::Not(HasSubstr("without a CUDA graph")));
  succeed(job + "eager --gpu_path eager");
  EXPECT_TRUE(same_bytes("graph/iter_5/ema_model.safetensors", "eager/iter_5/ema_model.safetensors"));
}

TEST_F(StandInJob, WithoutFlagsAStepIsOneGraphWhoseCountsMetaPredicts) {
  const auto bench = [&](const std::string& flags) {
    succeed("bench --config job.yml --repeats 1 --json counts.json " + flags + thin);
    return nlohmann::json::parse(read_file(dir / "counts.json"));
  };
  const auto engines_file = [] {
    const std::filesystem::directory_iterator cards(cache_folder() + "/gpu");
    return (cards->path() / "engines.txt").string();
  };
  const auto on_gpu = bench("");
  EXPECT_THAT(read_file(dir / "log"), HasSubstr("Checking the tuned path"));
  EXPECT_EQ(on_gpu["graph_launches"], 1);
  EXPECT_EQ(on_gpu["launches_beside_graph"], 2) << "a copy of the batch before it, and one of the loss after it";
  EXPECT_EQ(on_gpu["launches"], bench("--device meta")["launches"]);

  const std::string timed = read_file(engines_file());
  EXPECT_GT(count_of(" = ", timed), 40);
  EXPECT_EQ(bench("")["graph_launches"], 1);
  EXPECT_THAT(read_file(dir / "log"), testing::Not(HasSubstr("Checking the tuned path")));
  EXPECT_EQ(read_file(engines_file()), timed) << "nothing is timed twice";
  EXPECT_THAT(bench("--device meta --cudnn_norm").dump(), HasSubstr("cuDNN's batch norm"));
  EXPECT_THAT(on_gpu.dump(), testing::Not(HasSubstr("cuDNN's")));
}

TEST_F(StandInJob, AGpuOnWhichTheTunedPathIsWrongGetsAWarningAndThePlainOne) {
  succeed(train + "cpu --batch_size 4 --device cpu");
  const Outcome outcome = run(train + "faulty --batch_size 4 --precision fp32", "STAND_IN_SKIPS_BARRIERS=1 exec");
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("The tuned path failed its check on stand-in, 2 SMs, driver"),
                                    HasSubstr("Please report"), HasSubstr("takes the plain path")));
  EXPECT_LT(error_of("faulty"), 1e-3);
  EXPECT_FALSE(std::filesystem::exists(cache_folder() + "/gpu")) << "a failure is not noted as a pass";
}

TEST_F(StandInJob, SlidingWindowsAreReplayedToTheSameScores) {
  for (const std::string path : {"tuned", "eager"}) {
    const std::string log =
        succeed(fmt::format("eval --config job.yml --model_path first --precision fp32 --deterministic --is_slide "
                            "--crop_size 64 64 --stride 64 64 --gpu_path {0} --json {0}.json{1}",
                            path, thin));
    EXPECT_THAT(log, testing::Not(HasSubstr("without a CUDA graph")));
  }
  EXPECT_TRUE(same_bytes("tuned.json", "eager.json"));
}

TEST_F(StandInJob, APredictorReplaysARepeatedSize) {
  const cv::Mat scene = read_bgr(dir / "scenes/images/val_000.png");
  const Predictor on_cpu(dir / "first", {.device = "cpu"});
  const Predictor on_gpu(dir / "first", {.device = "cuda"});
  const int64_t before = counters().graph_launches;
  for (int i = 0; i < 8; ++i) {
    const cv::Mat image = scene(cv::Rect(9 * i, 0, i < 7 ? 64 : 50, 48));
    EXPECT_LE(cv::countNonZero(on_gpu(image) != on_cpu(image)), 1) << i;
  }
  EXPECT_EQ(counters().graph_launches - before, 3) << "two plain runs, a first one and a warm-up come before";
}

TEST_F(StandInJob, EachPredictorHasItsOwnPrecision) {
  const cv::Mat scene = read_bgr(dir / "scenes/images/val_000.png")(cv::Rect(0, 0, 64, 48));
  const Predictor exact(dir / "first", {.device = "cuda"});
  const Predictor rounded(dir / "first", {.device = "cuda", .precision = "bf16"});
  const auto convolves_in_bf16 = [&](const Predictor& predictor) {
    bool seen = false;
    const OpObserver observer([&](const Op& /*op*/, const Tensor& output) {
      seen |= output.device() == kGpu && output.dtype() == DType::BFloat16;
    });
    predictor(scene);
    return seen;
  };
  EXPECT_TRUE(convolves_in_bf16(rounded));
  EXPECT_FALSE(convolves_in_bf16(exact));
  EXPECT_EQ(options_of(kGpu).path, GpuPath::Plain) << "the device is left as it was";
}

TEST_F(StandInJob, TwoRanksSumThroughNccl) {
  succeed(train + "cpu --batch_size 4 --device cpu");
  const Outcome outcome = run(train + "two --precision fp32", "STAND_IN_GPUS=2 " + mpirun(2));
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_LT(error_of("two"), 1e-3);
  for (const std::string path : {"tuned", "eager"}) {
    const std::string longer = "train --config job.yml --iters 5 --precision fp32 --deterministic --gpu_path " + path;
    const Outcome both = run(fmt::format("{} --save_dir {}{}", longer, path, thin), "STAND_IN_GPUS=2 " + mpirun(2));
    EXPECT_THAT(both.output, AllOf(HasSubstr("Saved"), testing::Not(HasSubstr("without a CUDA graph"))));
  }
  EXPECT_TRUE(same_bytes("tuned/iter_5/model.safetensors", "eager/iter_5/model.safetensors"));
  EXPECT_THAT(run(train + "crowded", mpirun(2)).output,
              HasSubstr("2 ranks run on this machine, which shows them 1 GPUs"));
}

TEST_F(StandInJob, AMissingOrOldDriverIsNamed) {
  EXPECT_THAT(run("selfcheck --device cuda", "STAND_IN_GPUS=0").output, HasSubstr("no NVIDIA driver is installed"));
  EXPECT_THAT(run("selfcheck --device cuda", "STAND_IN_DRIVER=11040").output,
              HasSubstr("the NVIDIA driver supports CUDA 11.4"));
  EXPECT_THAT(run("selfcheck --device cuda:3").output, HasSubstr("there is no GPU 3"));
}

}  // namespace

}  // namespace dyseg::test
