// The program on the stand-ins.
#include <nlohmann/json.hpp>

#include <dyseg/data/image_file.h>
#include <dyseg/data/label_file.h>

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
  EXPECT_THAT(succeed("infer scenes/images/val_000.png --model_path gpu"), HasSubstr("Precision: tf32"));
  EXPECT_THAT(succeed(train + "half --batch_size 4 --precision bf16 --fused_norm"), HasSubstr("Saved half/iter_2"));
}

TEST_F(StandInJob, TwoRanksSumThroughNccl) {
  succeed(train + "cpu --batch_size 4 --device cpu");
  const Outcome outcome = run(train + "two --precision fp32", "STAND_IN_GPUS=2 " + mpirun(2));
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_LT(error_of("two"), 1e-3);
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
