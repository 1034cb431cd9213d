// What users may rely on from one release to the next.
#include <filesystem>

#include <dyseg/data/images/image_file.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/framework/weights/weight_files.h>
#include <dyseg/ops/ops.h>

#include "support/image_writers.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

class Promises : public ProgramTest {
 protected:
  Promises() {
    std::filesystem::copy(source_path("tests/fixtures/format_1"), dir / "old",
                          std::filesystem::copy_options::recursive);
  }
};

TEST_F(Promises, AModelOfFormat1GivesItsOldLogits) {
  succeed("infer old/image.png --model_path old/checkpoint/model.safetensors --save_logits --device cpu");
  EXPECT_LT(relative_error(read_npy(dir / "output/result/logits/image.npy"), read_npy(dir / "old/logits.npy")), 1e-5);
}

TEST_F(Promises, AModelOfFormat2ScalesEachBand) {
  cv::Mat stretched;
  read_image(dir / "old/image.png").convertTo(stretched, CV_16S);
  write_tiff_as(dir / "image.tif", stretched.mul(cv::Scalar(2, 1, 2)) - cv::Scalar(0, 0, 255), {});
  succeed("infer image.tif --save_logits --device cpu --model_path " + source_path("tests/fixtures/format_2"));
  EXPECT_LT(relative_error(read_npy(dir / "output/result/logits/image.npy"), read_npy(dir / "old/logits.npy")), 1e-5);
}

TEST_F(Promises, AModelOfFormat3ReadsVolumesAsItDidAndKeepsItsThreshold) {
  const std::string fixture = source_path("tests/fixtures/format_3");
  succeed(fmt::format("infer {0}/scan_0000.nii --save_logits --device cpu --model_path {0}", fixture));
  EXPECT_LT(relative_error(read_npy(dir / "output/result/logits/scan/000001.npy"), read_npy(fixture + "/logits.npy")),
            1e-5);
}

TEST_F(Promises, ACheckpointOfFormat1OpensWhole) {
  EXPECT_THAT(succeed("train --config old/job.yml --resume_model old/checkpoint --iters 301 --learning_rate 0"),
              HasSubstr("after iteration 300 of 301"));
  // At a rate of zero no weight moves, and the optimisers count on from their stored steps.
  const WeightFile before = read_safetensors(dir / "old/checkpoint/train_state.safetensors");
  const WeightFile after = read_safetensors(dir / "output/iter_301/train_state.safetensors");
  ASSERT_EQ(before.tensors.size(), after.tensors.size());
  for (const auto& [name, tensor] : before.tensors) {
    ASSERT_TRUE(after.tensors.contains(name)) << name;
    if (!name.ends_with(".steps")) continue;
    EXPECT_EQ(after.tensors.at(name).to_vector<int64_t>(), std::vector<int64_t>{301}) << name;
  }
  EXPECT_EQ(after.metadata.at("seed"), "7");
  const auto weight_in = [&](const std::string& folder) {
    return read_safetensors(dir / (folder + "/model.safetensors")).tensors.at("head.conv.weight").to_vector();
  };
  EXPECT_EQ(weight_in("output/iter_301"), weight_in("old/checkpoint"));
}

TEST_F(Promises, TheMomentumOfFormat1Arrives) {
  const std::string state = dir / "old/checkpoint/train_state.safetensors";
  const auto after_a_step = [&](const std::string& save_dir) {
    succeed("train --config old/job.yml --device cpu --resume_model old/checkpoint --iters 301 --save_dir " + save_dir);
    return read_safetensors(dir / (save_dir + "/iter_301/train_state.safetensors")).tensors;
  };
  const auto is_momentum = [](const std::string& name) {
    return name.ends_with(".velocity") || name.ends_with(".moment1");
  };
  const NamedTensors with = after_a_step("with");
  const WeightFile stored = read_safetensors(state);
  WeightFile emptied = stored;
  for (auto& [name, tensor] : emptied.tensors) {
    if (is_momentum(name)) tensor = tensor * 0;
  }
  write_safetensors(state, emptied);
  const NamedTensors without = after_a_step("without");
  for (const char* name : {"head.conv.weight.velocity", "backbone.conv1_1._conv.weight.velocity"})
    EXPECT_LT(relative_error(with.at(name) - without.at(name), stored.tensors.at(name) * 0.9F), 1e-4) << name;
  const auto& [name, moment] =
      *std::ranges::find_if(stored.tensors, [](const auto& entry) { return entry.first.ends_with("weight.moment1"); });
  EXPECT_LT(relative_error(with.at(name) - without.at(name), moment * 0.9F), 1e-4) << name;
}

TEST_F(Promises, AStoredDinov2GivesItsOldLogits) {
  const std::string fixture = source_path("tests/fixtures/format_1_dinov2");
  succeed("infer old/image.png --save_logits --device cpu --model_path " + fixture);
  EXPECT_LT(relative_error(read_npy(dir / "output/result/logits/image.npy"), read_npy(fixture + "/logits.npy")), 1e-5);
}

TEST_F(Promises, TheConfigReferenceIsCurrent) {
  EXPECT_TRUE(succeed("list --markdown") == read_file(source_path("docs/config.md")))
      << "Run: build/bin/dyseg list --markdown > docs/config.md";
}

TEST_F(Promises, EveryHelpHasAnExampleAndTheVersionNamesTheBackEnds) {
  for (const std::string& command : split(" train eval infer export check import init selfcheck bench list demo", " "))
    EXPECT_THAT(succeed(command + " --help"), HasSubstr("Example:\n  dyseg " + command));
  EXPECT_THAT(succeed("--version"), testing::ContainsRegex("cpu: +oneDNN [0-9]+\\.[0-9]+.*\ncuda: "));
}

}  // namespace
}  // namespace dyseg::test
