// The less common forms of image files.
#include <map>

#include <tiff.h>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

using namespace std::string_literals;

std::string word(int64_t value, size_t bytes = 4) { return {reinterpret_cast<const char*>(&value), bytes}; }

/// `table` has the colours or the bit masks.
std::string bmp(cv::Size size, int bits, int compression, const std::string& table, const std::string& pixels) {
  const int64_t offset = 54 + std::ssize(table);
  return "BM" + word(offset + std::ssize(pixels)) + word(0) + word(offset) + word(40) + word(size.width) +
         word(size.height) + word(1, 2) + word(bits, 2) + word(compression) + std::string(20, '\0') + table + pixels;
}

/// A page in strips, of which an empty one is left out.
struct TiffPage {
  std::map<int, int64_t> tags;
  std::vector<std::string> strips;
  std::string no_data = {};  ///< At most three letters.
};

std::string tiff(const std::vector<TiffPage>& pages) {
  constexpr int kOffsets = 273, kByteCounts = 279, kSubsampling = 530, kNoData = 42113;
  std::string file = "II*\0"s + word(0);
  size_t link = 4;
  for (const auto& [tags, strips, no_data] : pages) {
    std::map<int, std::string> entries;
    for (const auto& [tag, value] : tags)
      entries[tag] = (tag == kSubsampling ? word(3, 2) + word(2) : word(4, 2) + word(1)) + word(value);
    if (!no_data.empty()) entries[kNoData] = word(2, 2) + word(4) + no_data + std::string(4 - no_data.size(), '\0');
    std::map<int, std::string> lists;
    for (const std::string& strip : strips) {
      lists[kOffsets] += word(strip.empty() ? 0 : std::ssize(file));
      lists[kByteCounts] += word(std::ssize(strip));
      file += strip;
    }
    for (const auto& [tag, list] : lists) {
      entries[tag] = word(4, 2) + word(std::ssize(strips)) + (strips.size() == 1 ? list : word(std::ssize(file)));
      file += list;
    }
    file.replace(link, 4, word(std::ssize(file)));
    file += word(std::ssize(entries), 2);
    for (const auto& [tag, entry] : entries) file += word(tag, 2) + entry;
    link = file.size();
    file += word(0);
  }
  return file;
}

/// Of 8 bits, with a strip for each row.
std::map<int, int64_t> tags_for(cv::Size size, int bands, int photometric) {
  return {{256, size.width}, {257, size.height}, {258, 8}, {262, photometric}, {277, bands}, {278, 1}};
}

class Formats : public testing::Test {
 protected:
  std::vector<double> image(int64_t channels = 3) const { return samples_of(read_image(path, {channels})); }
  std::vector<double> label() const { return samples_of(read_label(path)); }

  std::vector<double> missing(const ImageCoding& coding) const {
    ImageReader reader(path, coding);
    return samples_of(reader.next_missing(reader.size().height) / 255);
  }

  TempDir dir;
  std::string path = dir / "a";
};

TEST_F(Formats, WebpIsExactIfLosslessAndNoLabelOtherwise) {
  const cv::Mat rgb = random_pixels(9, 14, CV_8UC3);
  write_webp_as(path, rgb, true);
  EXPECT_EQ(image(), samples_of(rgb));
  write_webp_as(path, cv::Mat(2, 1, CV_8UC4, cv::Scalar(7, 7, 7, 255)), true);
  EXPECT_THAT(label(), ElementsAre(7, 7));
  const cv::Mat orange(16, 16, CV_8UC3, cv::Scalar(240, 120, 10));
  write_webp_as(path, orange, false);
  EXPECT_LE(cv::norm(read_image(path), orange, cv::NORM_INF), 2);
  EXPECT_THAT(input_error([&] { label(); }), HasSubstr("compression changes class ids"));
  dir.write("a", read_file(path).substr(0, 40));
  EXPECT_THAT(input_error([&] { image(); }), HasSubstr("truncated"));
}

TEST_F(Formats, CmykAndYcbcrTiffsGiveTheirColours) {
  for (const int tile : {0, 16}) {
    write_tiff_as(path, cv::Mat(19, 21, CV_8UC4, cv::Scalar(0, 255, 51, 85)),
                  {.tile = tile, .photometric = PHOTOMETRIC_SEPARATED});
    EXPECT_EQ(image(), samples_of(cv::Mat(19, 21, CV_8UC3, cv::Scalar(170, 0, 136))));
    write_tiff_as(path, cv::Mat(19, 21, CV_8UC3, cv::Scalar(100, 128, 178)),
                  {.tile = tile, .photometric = PHOTOMETRIC_YCBCR});
    EXPECT_EQ(image(), samples_of(cv::Mat(19, 21, CV_8UC3, cv::Scalar(170, 64, 100))));
  }
}

TEST_F(Formats, SignedFloatAndWideTiffsKeepTheirValues) {
  for (const int depth : {CV_8S, CV_16S, CV_32S, CV_16F, CV_32F, CV_64F}) {
    cv::Mat stored;
    random_pixels(19, 21, CV_8UC2, 200).convertTo(stored, depth, 1, -100);
    for (const TiffForm& form : {TiffForm{}, {.tile = 16, .planar = true}}) {
      write_tiff_as(path, stored, form);
      EXPECT_EQ(samples_of(RasterReader(path).next(19)), samples_of(stored)) << depth;
    }
    EXPECT_THAT(input_error([&] { image(2); }), HasSubstr("float, signed or wider"));
  }
}

TEST_F(Formats, PagesAreBandsOrSlices) {
  for (int page = 0; page < 4; ++page)
    write_tiff_as(path, cv::Mat(1, 2, CV_8U, cv::Scalar(page + 1)), {.appends = page > 0});
  EXPECT_THAT(image(4), ElementsAre(1, 2, 3, 4, 1, 2, 3, 4));
  EXPECT_THAT(ImageReader(path, {4}).remarks(), testing::IsEmpty());
  EXPECT_THAT(input_error([&] { image(1); }), AllOf(HasSubstr("4 slices"), HasSubstr("#slice=0")));
  EXPECT_THAT(samples_of(read_image(path + "#slice=2", {1})), ElementsAre(3, 3));
}

TEST_F(Formats, APngsFourthBandIsUsedOrNamed) {
  write_png_as(path, cv::Mat(1, 1, CV_8UC4, cv::Scalar(1, 2, 3, 99)), {});
  EXPECT_THAT(image(4), ElementsAre(1, 2, 3, 99));
  ImageReader reader(path, {});
  EXPECT_THAT(samples_of(reader.next(1)), ElementsAre(1, 2, 3));
  EXPECT_THAT(reader.remarks(), ElementsAre(HasSubstr("set img_channels to 4")));
}

TEST_F(Formats, ATiffsSoftEdgesAreAlphaButABandOfDataIsNot) {
  cv::Mat pixels(1, 3, CV_8UC4, cv::Scalar(1, 2, 3, 255));
  pixels.at<cv::Vec4b>(0)[3] = 128;
  pixels.at<cv::Vec4b>(1)[3] = 0;
  write_tiff_as(path, pixels, {.alpha = true});
  EXPECT_THAT(image(), ElementsAre(1, 2, 3, 1, 2, 3, 1, 2, 3));
  EXPECT_THAT(missing({}), ElementsAre(0, 1, 0));
  pixels.at<cv::Vec4b>(2)[3] = 77;
  write_tiff_as(path, pixels, {.alpha = true});
  EXPECT_THAT(input_error([&] { image(); }), HasSubstr("marked as alpha but holds data"));
}

TEST_F(Formats, ATiffsColoursMayBeSubsampled) {
  std::string pairs;
  for (int i = 0; i < 400; ++i) pairs += "\x20\xa0\x80\x80";
  TiffPage page{tags_for({800, 2}, 3, 6), {pairs, pairs}};
  page.tags[530] = 2 | 1 << 16;
  dir.write("a", tiff({page}));
  EXPECT_THAT(samples_of(read_image(path)(cv::Rect(798, 1, 2, 1))), ElementsAre(32, 32, 32, 160, 160, 160));
}

TEST_F(Formats, BlocksThatASparseTiffLeavesOutHaveNoData) {
  TiffPage page{tags_for({2, 3}, 1, 1), {"", "\1\2", ""}};
  dir.write("a", tiff({page}));
  EXPECT_THAT(image(1), ElementsAre(0, 0, 1, 2, 0, 0));
  page.no_data = "9";
  dir.write("a", tiff({page}));
  EXPECT_THAT(missing({1}), ElementsAre(1, 1, 0, 0, 1, 1));
  dir.write("a", tiff({{tags_for({2, 3}, 1, 1), {"ab", "cd", "ef"}}}).replace(14, 4, word(9999)));
  EXPECT_THAT(input_error([&] { image(1); }), HasSubstr("truncated"));
}

TEST_F(Formats, AMaskPageMarksPixelsWithoutData) {
  TiffPage mask{tags_for({2, 2}, 1, 4), {"\x80", "\xc0"}};
  mask.tags[254] = 4;
  mask.tags[258] = 1;
  dir.write("a", tiff({{tags_for({2, 2}, 1, 1), {"\1\2", "\3\4"}}, mask}));
  EXPECT_THAT(missing({1}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(samples_of(read_label(path, {5, 255})), ElementsAre(1, 255, 3, 4));
  EXPECT_THAT(input_error([&] { image(2); }), HasSubstr("it has 1 bands"));
}

TEST_F(Formats, TheEndOfFloatsIsNoDataHoweverItIsSpelt) {
  for (const char* text : {"-3.40282e+38", "-3.4028234663852886e+38", "-3,402823E+38"}) {
    write_tiff_as(path, cv::Mat_<float>({1, 3}, {-FLT_MAX, -3e38F, 1}), {.no_data = text});
    EXPECT_THAT(missing({1, ValueRange(Value::numbers({0, 1}), 1)}), ElementsAre(1, 0, 0)) << text;
  }
}

TEST_F(Formats, EveryOrdinaryBmp) {
  const std::string table = word(0x010203) + word(0x040506);
  dir.write("a", bmp({1, 2}, 24, 0, table, word(0x0a0b0c) + word(0x0d0e0f)));
  EXPECT_THAT(image(), ElementsAre(13, 14, 15, 10, 11, 12));
  dir.write("a", bmp({2, 1}, 16, 3, word(0xf800) + word(0x07e0) + word(0x001f), word(0xf800, 2) + word(0x07ff, 2)));
  EXPECT_THAT(image(), ElementsAre(255, 0, 0, 0, 255, 255));
  dir.write("a", bmp({3, -1}, 1, 0, table, word(0xa0)));
  EXPECT_THAT(label(), ElementsAre(1, 0, 1));
  const std::string os2 = word(12) + word(2, 2) + word(1, 2) + word(1, 2) + word(4, 2) + "\3\2\1\6\5\4";
  dir.write("a", "BM" + word(36) + word(0) + word(32) + os2 + word(0x10));
  EXPECT_THAT(image(), ElementsAre(4, 5, 6, 1, 2, 3));
  // A run, a line's end, a jump, three pixels as they are, and the end.
  dir.write("a", bmp({4, 2}, 4, 2, table, "\3\x12\0\0\0\2\1\0\0\3\x34\x50\0\1"s));
  EXPECT_THAT(label(), ElementsAre(0, 3, 4, 5, 1, 2, 1, 0));
  dir.write("a", bmp({4, 2}, 8, 1, table, "\4\1\0\0\2"s));
  EXPECT_THAT(input_error([&] { label(); }), HasSubstr("truncated"));
}

TEST_F(Formats, AnyRunsOfABmpGiveTheirIndices) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    RandomStream random{RandomKey(seed)};
    const cv::Mat ids =
        random_pixels(static_cast<int>(random.integer(1, 9)), static_cast<int>(random.integer(1, 40)), CV_8U, 3, seed);
    std::string runs;
    for (int y = ids.rows - 1; y >= 0; --y, runs += "\0\0"s) {
      for (int64_t x = 0, count = 0; x < ids.cols; x += count) {
        const auto* rest = ids.ptr<char>(y) + x;
        count = random.integer(1, ids.cols - x);
        if (count > 2) {
          runs += word(count << 8, 2) + std::string(rest, count) + std::string(count % 2, '\0');
        } else {
          count = rest[0] == rest[count - 1] ? count : 1;
          runs += word(count | rest[0] << 8, 2);
        }
      }
    }
    dir.write("a", bmp(ids.size(), 8, 1, word(0), runs));
    EXPECT_EQ(label(), samples_of(ids)) << seed;
  }
}

}  // namespace
}  // namespace dyseg::test
