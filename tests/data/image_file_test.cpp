#include <tiffio.h>

#include <dyseg/data/image_file.h>
#include <dyseg/framework/files.h>

#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

using namespace std::string_literals;

TEST(ImageFile, LosslessFormatsRoundTripWhateverTheyAreCalled) {
  const TempDir dir;
  const cv::Mat rgb = random_pixels(13, 17, CV_8UC3);
  for (const char* name : {"a.png", "a.BMP", "a.tif"}) {
    write_image(dir / name, rgb);
    EXPECT_EQ(samples_of(read_image(dir.write("misnamed.jpg", read_file(dir / name)))), samples_of(rgb)) << name;
  }
}

TEST(ImageFile, JpegKeepsTheChannelOrder) {
  const TempDir dir;
  const cv::Mat orange(16, 16, CV_8UC3, cv::Scalar(240, 120, 10));
  write_image(dir / "a.jpg", orange);
  EXPECT_LE(cv::norm(read_image(dir / "a.jpg"), orange, cv::NORM_INF), 2);
  EXPECT_THAT(input_error([&] { read_label(dir / "a.jpg"); }), HasSubstr("is a JPEG"));
}

TEST(ImageFile, APalettePngGivesIndicesAsALabelAndColoursAsAnImage) {
  const TempDir dir;
  write_label(dir / "a.png", cv::Mat_<uint16_t>({1, 4}, {0, 1, 2, 3}), class_palette(4));
  EXPECT_THAT(samples_of(read_label(dir / "a.png")), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(samples_of(read_image(dir / "a.png")), ElementsAre(128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128));
}

TEST(ImageFile, SixteenBitsHoldManyClasses) {
  const TempDir dir;
  write_label(dir / "a.png", cv::Mat_<uint16_t>({1, 2}, {3, 1000}), class_palette(1001));
  EXPECT_THAT(samples_of(read_label(dir / "a.png")), ElementsAre(3, 1000));
  EXPECT_THAT(samples_of(read_image(dir / "a.png", 1)), ElementsAre(0, 3));
}

TEST(ImageFile, APaletteBmpGivesIndices) {
  const TempDir dir;
  const auto word = [](uint32_t value) { return std::string(reinterpret_cast<const char*>(&value), 4); };
  const std::string header =
      "BM" + word(66) + word(0) + word(62) + word(40) + word(3) + word(1) + "\x01\0\x08\0"s + std::string(24, '\0');
  dir.write("a.bmp", header + word(0x102030) + word(0x405060) + "\x01\0\x01\0"s);
  EXPECT_THAT(samples_of(read_label(dir / "a.bmp")), ElementsAre(1, 0, 1));
  EXPECT_EQ(read_image(dir / "a.bmp").at<cv::Vec3b>(0, 1), cv::Vec3b(0x10, 0x20, 0x30));
}

/// One plane per band, in 16 x 16 tiles.
void write_tiled_planar_tiff(const std::string& path, const cv::Mat& pixels) {
  TIFF* tiff = TIFFOpen(path.c_str(), "w");
  const std::vector<std::pair<uint32_t, int>> fields{
      {TIFFTAG_IMAGEWIDTH, pixels.cols},
      {TIFFTAG_IMAGELENGTH, pixels.rows},
      {TIFFTAG_SAMPLESPERPIXEL, pixels.channels()},
      {TIFFTAG_BITSPERSAMPLE, 8 * pixels.elemSize1()},
      {TIFFTAG_PLANARCONFIG, PLANARCONFIG_SEPARATE},
      {TIFFTAG_TILEWIDTH, 16},
      {TIFFTAG_TILELENGTH, 16},
      {TIFFTAG_PHOTOMETRIC, pixels.channels() == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK}};
  for (const auto& [tag, value] : fields) TIFFSetField(tiff, tag, value);
  for (int band = 0; band < pixels.channels(); ++band) {
    cv::Mat plane;
    cv::extractChannel(pixels, plane, band);
    cv::copyMakeBorder(plane, plane, 0, 16, 0, 16, cv::BORDER_CONSTANT);
    for (int y = 0; y < pixels.rows; y += 16) {
      for (int x = 0; x < pixels.cols; x += 16)
        TIFFWriteTile(tiff, plane(cv::Rect(x, y, 16, 16)).clone().data, x, y, 0, band);
    }
  }
  TIFFClose(tiff);
}

TEST(ImageFile, TiledAndPlanarTiffs) {
  const TempDir dir;
  const cv::Mat rgb = random_pixels(21, 35, CV_8UC3);
  write_tiled_planar_tiff(dir / "rgb.tif", rgb);
  EXPECT_EQ(samples_of(read_image(dir / "rgb.tif")), samples_of(rgb));
  const cv::Mat ids = random_pixels(21, 35, CV_16U, 1000);
  write_tiled_planar_tiff(dir / "ids.tif", ids);
  EXPECT_EQ(samples_of(read_label(dir / "ids.tif")), samples_of(ids));
  write_tiled_planar_tiff(dir / "bands.tif", random_pixels(4, 4, CV_8UC4));
  EXPECT_THAT(input_error([&] { read_image(dir / "bands.tif"); }), HasSubstr("4 bands"));
}

TEST(ImageFile, AnRgbLabelMustBeGrey) {
  const TempDir dir;
  cv::Mat rgb(2, 3, CV_8UC3, cv::Scalar::all(4));
  write_image(dir / "a.png", rgb);
  EXPECT_THAT(samples_of(read_label(dir / "a.png")), testing::Each(4));
  rgb.at<cv::Vec3b>(1, 2) = {128, 0, 64};
  write_image(dir / "a.png", rgb);
  EXPECT_THAT(input_error([&] { read_label(dir / "a.png"); }), HasSubstr("(128, 0, 64) at x=2, y=1"));
}

TEST(ImageFile, BadFilesAreNamed) {
  const TempDir dir;
  for (const char* name : {"a.png", "a.jpg", "a.bmp", "a.tif"}) {
    write_image(dir / name, random_pixels(64, 64, CV_8UC3));
    const std::string bytes = read_file(dir / name);
    dir.write(name, bytes.substr(0, bytes.size() / 2));
    EXPECT_THAT(input_error([&] { read_image(dir / name); }), AllOf(HasSubstr(name), HasSubstr("truncated")));
  }
  EXPECT_THAT(input_error([&] { read_image(dir.write("b.png", "")); }), HasSubstr("b.png: the file is empty"));
  EXPECT_THAT(input_error([&] { read_image(dir.write("b.png", "<html>")); }), HasSubstr("not a PNG"));
  EXPECT_THAT(input_error([&] { read_image(dir / "c.png"); }), HasSubstr("No such file"));
  EXPECT_THAT(input_error([&] { read_image(dir.path()); }), HasSubstr("found a folder"));
}

}  // namespace
}  // namespace dyseg::test
