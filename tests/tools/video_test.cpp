#include <filesystem>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/data/images/video/video.h>

#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

class Video : public ProgramTest {
 protected:
  /// clip.mkv has the images of frames/, without loss.
  Video() {
    const cv::Mat scene = read_image(source_path("tests/fixtures/format_1/image.png"));
    for (int i = 0; i < kFrames; ++i)
      write_image(dir / fmt::format("frames/{}.png", i), scene(cv::Rect(3 * i, i, 47, 33)).clone());
    shell("ffmpeg -framerate 30000/1001 -i frames/%d.png -c:v ffv1 clip.mkv");
  }

  static constexpr int kFrames = 5;
  const std::string infer = "infer --model_path " + source_path("tests/fixtures/format_1/checkpoint") + " ";
};

TEST_F(Video, EachFrameGetsWhatItsImageGets) {
  const std::string name = "-i $(touch hit); http:a";
  std::filesystem::rename(dir / "clip.mkv", dir / (name + ".mkv"));
  succeed(infer + "frames --save_masks './" + name + ".mkv'");
  EXPECT_FALSE(exists("hit"));
  const std::string masks = dir / "output/result/pseudo_color_prediction/";
  const auto areas = read_table("output/result/areas/" + name + ".csv");
  const std::string overlay = dir / ("output/result/added_prediction/" + name + ".mp4");
  const VideoFacts facts = VideoFacts::of(overlay);
  EXPECT_EQ(facts.rate, "30000/1001");
  EXPECT_EQ(facts.stated_frames, kFrames);
  VideoReader frames(overlay, facts);
  for (int i = 0; i < kFrames; ++i) {
    const cv::Mat mask = read_label(fmt::format("{}{}.png", masks, i));
    EXPECT_EQ(cv::norm(read_label(fmt::format("{}{}/{:06}.png", masks, name, i)), mask), 0);
    EXPECT_EQ(std::stoi(areas.at(i * areas.size() / kFrames).at("pixels")), cv::countNonZero(mask == 0));
    EXPECT_GT(cv::PSNR(frames.next(), read_image(dir / fmt::format("output/result/added_prediction/{}.png", i))), 28);
  }
}

TEST_F(Video, APhonesRotationIsApplied) {
  shell("ffmpeg -i clip.mkv -c:v png flat.mov");
  // The matrix of the track's header, as a quarter turn.
  std::string bytes = read_file(dir / "flat.mov");
  const std::array<uint32_t, 5> turn{0, __builtin_bswap32(0x10000), 0, __builtin_bswap32(0xffff0000), 0};
  dir.write("turned.mov", bytes.replace(bytes.find("tkhd") + 44, sizeof turn,
                                        reinterpret_cast<const char*>(turn.data()), sizeof turn));
  cv::Mat upright;
  cv::rotate(read_image(dir / "frames/0.png"), upright, cv::ROTATE_90_CLOCKWISE);
  write_image(dir / "upright.png", upright);
  succeed(infer + "turned.mov upright.png --save_masks");
  const std::string masks = "output/result/pseudo_color_prediction/";
  EXPECT_TRUE(same_bytes(masks + "turned/000000.png", masks + "upright.png"));
}

TEST_F(Video, ADamagedFileOrAMissingFFmpegIsNamed) {
  const Outcome without = run(infer + "clip.mkv", "PATH=/nowhere");
  EXPECT_EQ(without.status, 2);
  EXPECT_THAT(without.output, HasSubstr("install the package ffmpeg"));
  std::filesystem::resize_file(dir / "clip.mkv", std::filesystem::file_size(dir / "clip.mkv") * 2 / 3);
  EXPECT_THAT(expect_exit(2, infer + "clip.mkv"), HasSubstr("clip.mkv"));
  EXPECT_FALSE(exists("output/result/added_prediction/clip.mp4"));
  dir.write("list.mp4", "ffconcat version 1.0\nfile frames/0.png\n");
  EXPECT_THAT(expect_exit(2, infer + "list.mp4"), HasSubstr("list.mp4: FFmpeg cannot read it"));
}

}  // namespace
}  // namespace dyseg::test
