// The recipes that init writes.
#include <filesystem>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/weights/weight_files.h>

#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

using testing::Not;

class Init : public ProgramTest {
 protected:
  /// Five pairs whose classes are stripes.
  void write_set(int side, int stripe) const {
    std::filesystem::remove_all(dir / "set");
    cv::Mat ids(side, side, CV_16U);
    for (int x = 0; x < side; ++x) ids.col(x) = x / stripe % 2;
    for (int i = 0; i < 5; ++i) {
      write_image(dir / fmt::format("set/images/{}.png", i), random_pixels(side, side, CV_8UC3, 256, i));
      write_label(dir / fmt::format("set/masks/{}.png", i), ids, class_palette(256));
    }
  }
  std::string config() const { return read_file(dir / "set/config.yml"); }
};

TEST_F(Init, PhotographsGetPretrainedWeightsIfThoseCanBeHad) {
  write_set(128, 16);
  EXPECT_THAT(succeed("init set"),
              AllOf(HasSubstr("dinov2-small/resolve/main/model.safetensors"), HasSubstr("starts from random")));
  EXPECT_THAT(config(), AllOf(HasSubstr("type: UNet"), Not(HasSubstr("pretrained:"))));
  const std::string cached = cache_folder() + "/pretrained/facebook/dinov2-small/";
  write_safetensors(cached + "model.safetensors", {{{"conv1.weight", zeros({1}, Device::cpu())}}, {}});
  write_file(cached + "config.json", "{}");
  EXPECT_THAT(succeed("init set"), Not(HasSubstr("could not be fetched")));
  EXPECT_THAT(config(), AllOf(HasSubstr("type: DINOv2"), HasSubstr("hf://facebook/dinov2-small")));
}

TEST_F(Init, ThinClassesGetALogitForEachPixel) {
  write_set(130, 2);
  EXPECT_THAT(succeed("init set"), AllOf(HasSubstr("about 2 pixels wide"), HasSubstr("It will take about")));
  EXPECT_THAT(config(), AllOf(HasSubstr("type: UNet"), HasSubstr("DiceLoss"), HasSubstr("size_divisor: 16")));
  EXPECT_THAT(train_on_set("--iters 2"), HasSubstr("mIoU"));
}

TEST_F(Init, MinutesSetTheLength) {
  write_set(16, 2);
  EXPECT_THAT(expect_exit(2, "init set --minutes 0.001"), HasSubstr("too short"));
  EXPECT_THAT(succeed("init set --minutes 1.6"), HasSubstr("about 2 minutes"));
  EXPECT_THAT(config(), HasSubstr("As many as fitted into 1.6 minutes"));
}

TEST_F(Init, PresetsFollowTheSizeOfImagesAndObjects) {
  for (const auto& [side, stripe, preset, expected] : {std::tuple(320, 4, "accurate", "patch_pixels: 9\n"),
                                                       {320, 10, "Accurate", "patch_pixels: 15\n"},
                                                       {64, 10, "accurate", "patch_pixels: 4\n"},
                                                       {64, 4, "fast", "indices: [0, 1, 2, 3]"},
                                                       {64, 16, "fast", "indices: [1, 2, 3]"}}) {
    write_set(side, stripe);
    EXPECT_THAT(succeed(fmt::format("init set --preset {}", preset)), HasSubstr("train will try again"));
    EXPECT_THAT(config(), AllOf(HasSubstr(expected), HasSubstr("hf://")));
    succeed("train --config set/config.yml --dry_run");
  }
  EXPECT_THAT(expect_exit(2, "init set --preset best"), HasSubstr("fast or accurate"));
}

TEST_F(Init, ListsImagesWithoutMasksReadyToBeSwitchedOn) {
  write_set(64, 4);
  for (const char* name : {"a", "b c", "test/d"})
    write_image(dir / fmt::format("set/images/{}.png", name), random_pixels(64, 64, CV_8UC3, 256, name[0]));
  succeed("init set --preset accurate");
  EXPECT_EQ(read_file(dir / "set/unlabeled.txt"), "images/a.png\nimages/b c.png\n");
  std::string text = config();
  for (size_t at = text.find("\n# semi_supervised"); at != std::string::npos; at = text.find("\n# ", at))
    text.erase(at + 1, 2);
  dir.write("set/config.yml", text);
  EXPECT_THAT(succeed("train --config set/config.yml --iters 1 --batch_size 2 --opts "
                      "'model.backbone={type: DINOv2_small, head_channels: 4, blocks: 4}'"),
              HasSubstr("loss_semi_2"));
}

}  // namespace
}  // namespace dyseg::test
