#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/support/files.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

class Memory : public ProgramTest {
 protected:
  /// Runs under a limit, which must hold. The planned peak must be near the measured one.
  std::string run_within(int64_t limit_mib, const std::string& arguments) const {
    const Outcome outcome = run(fmt::format("{} --device cpu --threads 2 --memory_limit {}MiB", arguments, limit_mib));
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_LE(outcome.peak_mib, limit_mib);
    int64_t planned = 0;
    for (const char* text : {"memory of training: ", "memory of inference: "}) {
      if (outcome.output.find(text) != std::string::npos)
        planned = std::max(planned, number_after(text, outcome.output));
    }
    EXPECT_GE(planned, outcome.peak_mib);
    EXPECT_NEAR(planned - kReserveMib, outcome.peak_mib, 0.15 * static_cast<double>(outcome.peak_mib))
        << outcome.output;
    return outcome.output;
  }

  /// In bands: what this process holds when it starts the program would count in the program's peak.
  void write_large_pair(cv::Size size) const {
    const cv::Mat scene = read_image(dir / "scenes/images/val_000.png");
    const cv::Mat ids = read_label(dir / "scenes/labels/val_000.png");
    RasterWriter image(dir / "scenes/large.jpg", {size, CV_8UC3});
    RasterWriter label(dir / "scenes/large.png", label_header(size, class_palette(256)));
    for (int top = 0; top < size.height; top += scene.rows) {
      const cv::Rect band(0, 0, size.width, std::min(scene.rows, size.height - top));
      image.write(cv::repeat(scene, 1, size.width / scene.cols + 1)(band));
      label.write(cv::repeat(ids, 1, size.width / scene.cols + 1)(band));
    }
    image.finish();
    label.finish();
    dir.write("scenes/val.txt", "images/val_000.png labels/val_000.png\nlarge.jpg large.png\n");
  }
};

TEST_F(Memory, ThirtySixMegapixelsInTheValidationList) {
  write_large_pair({7360, 4912});
  EXPECT_THAT(run_within(400, "train --config job.yml --do_eval"),
              AllOf(HasSubstr("(7360 x 4912) runs in exact tiles"), HasSubstr("#Images: 2")));
  EXPECT_THAT(run_within(150, "eval --config job.yml --is_slide --crop_size 512 512 --stride 500 500"),
              HasSubstr("#Images: 2"));
}

TEST_F(Memory, TheLimitChangesNoAnswer) {
  write_large_pair({2611, 1907});
  succeed("train --config job.yml");
  EXPECT_THAT(run_within(4000, "infer scenes/large.jpg --save_dir whole"), HasSubstr("runs whole"));
  EXPECT_THAT(run_within(140, "infer scenes/large.jpg --save_dir tiled"), HasSubstr("exact tiles"));
  const auto mask = [&](const std::string& folder) {
    return read_label(dir / (folder + "/pseudo_color_prediction/large.png"));
  };
  EXPECT_LE(cv::countNonZero(mask("whole") != mask("tiled")), 50) << "only ties may fall the other way";
}

TEST_F(Memory, APluginsModelThatDescribesNothingIsPlannedAndTiledExactly) {
  dir.write("unet.yml", "_base_: job.yml\nplugins: " DYSEG_UNET
                        "\nmodel: {_inherited_: false, type: SmallUnet}\nloss: {coef: [1]}");
  succeed("train --config unet.yml --iters 20 --device cpu");
  const std::string train =
      "train --config unet.yml --iters 2 --batch_size 4 --opts 'train_dataset.transforms.1.crop_size=[800, 800]' "
      "--save_dir ";
  const int64_t plenty = number_after("memory of training: ", run_within(4000, train + "plenty")) - kReserveMib;
  EXPECT_THAT(run_within(plenty, train + "lean"), HasSubstr("ops again"));
  EXPECT_TRUE(same_bytes("plenty/iter_2/model.safetensors", "lean/iter_2/model.safetensors"));

  write_large_pair({2011, 1507});
  const std::string infer = "infer scenes/large.jpg --config unet.yml --save_logits --save_dir ";
  EXPECT_THAT(run_within(4000, infer + "whole"), HasSubstr("runs whole"));
  EXPECT_THAT(run_within(160, infer + "tiled"), HasSubstr("exact tiles"));
  EXPECT_LT(relative_error(read_npy(dir / "tiled/logits/large.npy"), read_npy(dir / "whole/logits/large.npy")), 1e-4);
}

TEST_F(Memory, TrainingRecomputesToTheSameWeightsAndNamesWhatWouldFit) {
  const std::string train =
      "train --config job.yml --iters 2 --batch_size 4 --opts model.backbone.type=ResNet50_vd "
      "model.backbone.output_stride=8 "
      "'train_dataset.transforms.1.crop_size=[640, 640]' --save_dir ";
  const int64_t plenty = number_after("memory of training: ", run_within(8000, train + "plenty")) - kReserveMib;
  const std::string refusal = expect_exit(2, train + "none --device cpu --threads 2 --memory_limit 400MiB");
  EXPECT_THAT(refusal, AllOf(HasSubstr("or --batch_size "), HasSubstr("or a crop_size of [")));
  const int64_t least = number_after("--memory_limit ", refusal);
  ASSERT_LT(least, plenty * 4 / 5);
  const auto recomputed = [&](int64_t limit, const char* name) {
    return number_after("backward computes ", run_within(limit, train + name));
  };
  EXPECT_LT(recomputed((least + 3 * plenty) / 4, "some"), recomputed(least, "least"));
  EXPECT_TRUE(same_bytes("plenty/iter_2/model.safetensors", "least/iter_2/model.safetensors"));
  EXPECT_TRUE(same_bytes("plenty/iter_2/model.safetensors", "some/iter_2/model.safetensors"));
}

TEST_F(Memory, Bf16TakesLessAndKeepsToItsPlans) {
  if (!supports(Device::cpu(), Precision::Bf16)) GTEST_SKIP() << "this processor gains nothing by bf16";
  const std::string train =
      "train --config job.yml --iters 2 --batch_size 4 --opts model.backbone.type=ResNet50_vd "
      "model.backbone.output_stride=8 'train_dataset.transforms.1.crop_size=[800, 800]' ";
  const int64_t exact = number_after("memory of training: ", succeed(train + "--device cpu --threads 2 --dry_run"));
  const std::string rounded = train + "--precision bf16 --save_dir ";
  const int64_t plenty = number_after("memory of training: ", run_within(8000, rounded + "plenty"));
  EXPECT_LT(plenty, exact * 3 / 4);
  EXPECT_THAT(run_within(plenty * 9 / 10, rounded + "lean"), HasSubstr("ops again"));
  EXPECT_TRUE(same_bytes("plenty/iter_2/model.safetensors", "lean/iter_2/model.safetensors"));

  write_large_pair({3011, 2507});
  const std::string infer = "infer scenes/large.jpg --model_path plenty --precision bf16 --save_dir ";
  EXPECT_THAT(run_within(4000, infer + "whole"), HasSubstr("runs whole"));
  EXPECT_THAT(run_within(220, infer + "tiled"), HasSubstr("exact tiles"));
  const auto mask = [&](const std::string& folder) {
    return read_label(dir / (folder + "/pseudo_color_prediction/large.png"));
  };
  EXPECT_LT(cv::countNonZero(mask("whole") != mask("tiled")), 3011 * 2507 / 200);
}

TEST_F(Memory, ImagesOfEverNewSizesStayUnderTheLimit) {
  succeed("train --config job.yml");
  for (int i = 0; i < 300; ++i)
    write_image(dir / fmt::format("sizes/{}.bmp", i), random_pixels(40 + i / 20 * 4, 40 + i % 20 * 4, CV_8UC3));
  const Outcome outcome = run("infer sizes --device cpu --threads 2 --memory_limit 72MiB");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_LE(outcome.peak_mib, 72);
}

TEST_F(Memory, AFileThatCannotStreamIsRefusedWithTheLimitItNeeds) {
  succeed("train --config job.yml");
  write_jpeg_as(dir / "a.jpg", cv::Mat(4000, 3500, CV_8U, cv::Scalar(9)), {.progressive = true, .orientation = 6});
  const std::string refusal = expect_exit(2, "infer a.jpg --device cpu --threads 2 --memory_limit 120MiB");
  EXPECT_THAT(refusal, HasSubstr("cannot be read in bands"));
  run_within(number_after("--memory_limit ", refusal), "infer a.jpg");
}

TEST_F(Memory, InputPastALimitIsRefusedWithoutAllocating) {
  succeed("train --config job.yml");
  const auto expect_refusal = [&](const std::string& arguments, const std::string& reason) {
    const Outcome outcome = run(arguments + " --device cpu");
    EXPECT_EQ(outcome.status, 2) << arguments;
    EXPECT_THAT(outcome.output, HasSubstr(reason));
    EXPECT_LT(outcome.peak_mib, 200) << arguments;
  };
  const auto with_bytes = [&](const std::string& name, const std::string& marker, size_t offset,
                              const std::string& bytes) {
    write_image(dir / name, random_pixels(64, 64, CV_8UC3));
    std::string file = read_file(dir / name);
    dir.write(name, file.replace(file.find(marker) + offset, bytes.size(), bytes));
    return "infer " + name;
  };
  expect_refusal(with_bytes("a.jpg", "\xff\xc0", 5, "\xf0\xf0\xf0\xf0"), "cannot hold 61680 x 61680");
  expect_refusal(with_bytes("a.bmp", "BM", 18, "\x01\x01\x01\x01"), "the limits are");
  expect_refusal(with_bytes("a.tif", {"\0\1\3\0\1\0\0\0", 8}, 2, {"\4\0\1\0\0\0\xff\xff\xff\0", 10}), "the limits are");
  write_png_as(dir / "wide.png", cv::Mat::zeros(1, 1'000'001, CV_8U), {});
  expect_refusal("infer wide.png", "the limits are 1000000 a side");
  write_tiff_as(dir / "bands.tif", cv::Mat(cv::Mat::zeros(1, 512, CV_8U)).reshape(512), {});
  expect_refusal("infer bands.tif", "512 bands");
  expect_refusal("train --config job.yml --opts train_dataset.img_channels=513", "1 to 512");
  expect_refusal("train --config job.yml --opts train_dataset.num_classes=4097", "1 to 4096");

  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; ++i)
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  for (const auto& [text, reason] : {std::pair<std::string, const char*>{bomb, "more than 100000 values"},
                                     {"a: " + std::string(100, '[') + std::string(100, ']'), "deeper than 64"},
                                     {"a: " + std::string(9999, '[') + std::string(9999, ']'), "deeper than 64"},
                                     {"a: " + std::string(1 << 20, 'x'), "the limit is 1048576"}}) {
    expect_refusal("train --config " + dir.write("bad.yml", text), reason);
  }
  expect_refusal("infer a.jpg --model_path " + dir.write("big.safetensors", {"\0\0\0\0\1\0\0\0{}", 10}),
                 "the limit is 16777216");
  expect_refusal(
      "eval --config job.yml --model_path " + dir.write("deep.pdparams", "\x80\x02" + std::string(1 << 20, '(')),
      "more than 1000000 instructions");
}

}  // namespace

}  // namespace dyseg::test
