// --precision bf16 as this processor runs it.
#include <dyseg/framework/device.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

constexpr const char* kHint = "--precision bf16 is faster";

using CpuPrecision = ProgramTest;

TEST_F(CpuPrecision, WhereBf16GainsNothingTheJobSaysSoAndRunsInFloat32) {
  const auto train = [&](const std::string& flags) {
    return run("train --config job.yml --device cpu --iters 2 " + flags, "ONEDNN_MAX_CPU_ISA=AVX2").output;
  };
  EXPECT_THAT(train("--save_dir asked --precision bf16"),
              AllOf(HasSubstr("would gain nothing"), HasSubstr("Precision: fp32")));
  EXPECT_THAT(train("--save_dir plain"), testing::Not(HasSubstr(kHint)));
  EXPECT_TRUE(same_bytes("asked/iter_2/model.safetensors", "plain/iter_2/model.safetensors"));
}

class CpuInBf16 : public ProgramTest {
 protected:
  void SetUp() override {
    if (!supports(Device::cpu(), Precision::Bf16)) GTEST_SKIP() << "this processor gains nothing by bf16";
  }
};

TEST_F(CpuInBf16, TheDefaultIsFloat32WithOneHint) {
  const std::string log = succeed("train --config job.yml --device cpu --iters 1 --do_eval");
  EXPECT_THAT(log, AllOf(HasSubstr("Precision: fp32"), HasSubstr(kHint)));
  EXPECT_EQ(log.find(kHint), log.rfind(kHint));
  EXPECT_THAT(succeed("eval --config job.yml --device cpu --precision fp32"), testing::Not(HasSubstr(kHint)));
}

#ifdef DYSEG_HAS_ONNX
TEST_F(CpuInBf16, AnExportDoesNotDependOnIt) {
  succeed("train --config job.yml --device cpu --iters 1");
  succeed("export --device cpu --output plain.onnx");
  succeed("export --device cpu --output rounded.onnx --precision bf16");
  EXPECT_TRUE(same_bytes("plain.onnx", "rounded.onnx"));
}
#endif

TEST_F(CpuInBf16, EachMethodTrainsAndEvaluates) {
  train_teacher();
  for (const std::string method : {"adversarial", "unimatch", "distilled"}) {
    EXPECT_THAT(succeed(fmt::format(
                    "train --config {0}.yml --save_dir {0} --device cpu --precision bf16 --iters 2 --do_eval", method)),
                AllOf(HasSubstr("Precision: bf16"), HasSubstr("mIoU")));
  }
  succeed(
      "eval --config job.yml --model_path distilled --device cpu --precision bf16 --aug_eval --scales 0.75 1 "
      "--flip_horizontal "
      "--is_slide --crop_size 64 64 --stride 48 48");
}

}  // namespace
}  // namespace dyseg::test
