// Windows of files, and the cache behind them.
#include <filesystem>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/sample.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

Box random_box(RandomStream& random, Size2 whole) {
  const int64_t top = random.integer(0, whole.height - 1);
  const int64_t left = random.integer(0, whole.width - 1);
  return {top, left, random.integer(1, whole.height - top), random.integer(1, whole.width - left)};
}

TEST(FileParts, ANameSurvivesBeingWrittenAndRead) {
  RandomStream random(RandomKey(1));
  const auto interval = [&]() -> std::optional<FilePart::Interval> {
    const int64_t first = random.integer(0, 20);
    return random.chance(0.5) ? std::nullopt : std::optional(FilePart::Interval{first, first + random.integer(1, 3)});
  };
  const std::array files{"a.tif", "run #3/a.tif", "a#x=b.png", "a#slice=.nii", "#", "a#y=2:1"};
  for (int i = 0; i < 2000; ++i) {
    const FilePart part{files[i % files.size()], interval(), interval(), interval(),
                        static_cast<SlicePlane>(random.integer(0, 2))};
    ASSERT_EQ(FilePart::parse(part.name()), part) << part.name();
    const std::string other = damaged(part.name(), random, "#=:xy09-");
    const FilePart found = FilePart::parse(other);
    ASSERT_TRUE(other.starts_with(found.file)) << other;
    ASSERT_FALSE(found.window_in(1).empty()) << other;
  }
  EXPECT_FALSE(FilePart::parse("a#x=1234567890").has_window());
}

class Windows : public testing::Test {
 protected:
  Windows() { reset_decoded_cache({dir.path()}); }
  ~Windows() override { reset_decoded_cache({}); }
  cv::Mat window(const Box& box) const { return read_image(FilePart{path}.narrowed(box).name()); }

  TempDir dir;
  std::string path = dir / "image";
};

TEST_F(Windows, AreThoseOfTheWholeImageInEveryForm) {
  const cv::Mat pixels = random_pixels(53, 71, CV_8UC3);
  const std::vector<std::function<void()>> writers{
      [&] { write_tiff_as(path, pixels, {}); },
      [&] { write_tiff_as(path, pixels, {.tile = 16, .deflates = true}); },
      [&] { write_tiff_as(path, pixels, {.planar = true, .deflates = true}); },
      [&] { write_tiff_as(path, pixels, {.tile = 32, .planar = true}); },
      [&] { write_tiff_as(path, pixels, {.tile = 16, .orientation = 6}); },
      [&] { write_png_as(path, pixels, {.interlaced = true}); },
      [&] { write_png_as(path, pixels, {}); },
      [&] { write_jpeg_as(path, pixels, {.orientation = 8}); },
      [&] { write_webp_as(path, pixels, true); }};
  RandomStream random(RandomKey(2));
  for (const size_t cache_bytes : {0, 1 << 20}) {
    reset_decoded_cache({dir.path(), cache_bytes});
    for (size_t form = 0; form < writers.size(); ++form) {
      path = dir / fmt::format("{}_{}", cache_bytes, form);
      writers[form]();
      const cv::Mat whole = read_image(path);
      for (int i = 0; i < 12; ++i) {
        const Box box = random_box(random, {whole.rows, whole.cols});
        ASSERT_EQ(cv::norm(window(box), whole(to_cv(box))), 0) << path;
      }
    }
  }
  EXPECT_THAT(input_error([&] { window({50, 0, 4, 4}); }), HasSubstr("reaches past the file's 71 x 53"));
}

TEST_F(Windows, OfATiffDecodeNoOtherBlock) {
  const cv::Mat pixels = random_pixels(256, 256, CV_8UC3);
  for (const int tile : {0, 32}) {
    write_tiff_as(path, pixels, {.tile = tile, .deflates = true});
    std::string bytes = read_file(path);
    write_file(path, bytes.replace(8, bytes.size() / 2, bytes.size() / 2, 'x'));
    EXPECT_THROW(read_image(path), DataFault);
    EXPECT_EQ(cv::norm(window({200, 40, 50, 60}), pixels(cv::Rect(40, 200, 60, 50))), 0);
  }
}

TEST_F(Windows, OfAReplacedFileAreNew) {
  for (const uint64_t seed : {1, 2}) {
    const cv::Mat pixels = random_pixels(8, 8, CV_8UC3, 256, seed);
    write_image(dir / "a.png", pixels);
    EXPECT_EQ(cv::norm(read_image(dir / "a.png#y=2:5"), pixels.rowRange(2, 5)), 0);
  }
}

TEST_F(Windows, TheCacheFillsOnceAndKeepsToItsSize) {
  reset_decoded_cache({dir.path(), 20});
  std::string filled;
  const auto get = [&](char key, IfFull if_full) {
    return decoded_once({key}, 10, if_full, [&](const Decoded& place) {
      filled += key;
      place.write(9, &key, 1);
    });
  };
  const auto held = get('a', IfFull::GiveNull);
  for (const char key : {'a', 'b', 'b'}) get(key, IfFull::GiveNull);
  EXPECT_EQ(get('c', IfFull::GiveNull), nullptr);
  for (const char key : {'c', 'b', 'd', 'b', 'a'}) get(key, IfFull::PushOthersOut);
  EXPECT_EQ(filled, "abcda");
  char kept = 0;
  held->read(9, &kept, 1);
  EXPECT_EQ(kept, 'a');
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

}  // namespace
}  // namespace dyseg::test
