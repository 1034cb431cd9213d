#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/framework/support/files.h>

#include "support/image_writers.h"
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
  EXPECT_THAT(samples_of(read_image(dir / "a.png", {1})), ElementsAre(3.0F / 257, 1000.0F / 257));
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

TEST(ImageFile, EveryFormOfTiffIsReadInBands) {
  const TempDir dir;
  for (const int type : {CV_8U, CV_8UC3, CV_16UC(5)}) {
    const cv::Mat pixels = random_pixels(21, 35 * CV_MAT_CN(type), CV_MAT_DEPTH(type)).reshape(CV_MAT_CN(type));
    for (const TiffForm& form :
         {TiffForm{}, {.planar = true}, {.tile = 16}, {.tile = 16, .planar = true, .big = true}}) {
      write_tiff_as(dir / "a.tif", pixels, form);
      RasterReader reader(dir / "a.tif");
      for (int top = 0; top < 21; top += 7)
        EXPECT_EQ(samples_of(reader.next(7)), samples_of(pixels.rowRange(top, top + 7)));
    }
  }
}

TEST(ImageFile, NoBandIsDroppedSilently) {
  const TempDir dir;
  cv::Mat pixels = random_pixels(4, 4, CV_8UC4);
  for (const bool alpha : {false, true}) {
    write_tiff_as(dir / "a.tif", pixels, {.alpha = alpha});
    EXPECT_EQ(samples_of(read_image(dir / "a.tif", {4})), samples_of(pixels));
    EXPECT_THAT(input_error([&] { read_image(dir / "a.tif"); }),
                AllOf(HasSubstr("4 bands"), HasSubstr("img_channels is 3")));
  }
  pixels |= cv::Scalar(0, 0, 0, 255);
  write_tiff_as(dir / "a.tif", pixels, {.alpha = true});
  EXPECT_EQ(read_image(dir / "a.tif").channels(), 3);
}

TEST(ImageFile, EveryFormOfPictureGivesItsColours) {
  const TempDir dir;
  const auto flat = [](int type, const cv::Scalar& color) { return cv::Mat(24, 16, type, color); };
  const auto expect = [&](const cv::Scalar& color, double tolerance) {
    cv::Mat found;
    read_image(dir / "a").convertTo(found, CV_32F);
    EXPECT_LE(cv::norm(found, flat(CV_32FC3, color), cv::NORM_INF), tolerance);
  };
  const cv::Scalar orange(240, 120, 10, 77);
  write_png_as(dir / "a", flat(CV_8UC4, orange), {.interlaced = true});
  expect(orange, 0);
  write_png_as(dir / "a", flat(CV_16UC3, orange * 257), {16});
  expect(orange, 0);
  write_png_as(dir / "a", flat(CV_8UC2, orange), {});
  expect(cv::Scalar::all(240), 0);
  write_jpeg_as(dir / "a", flat(CV_8UC3, orange), {.progressive = true});
  expect(orange, 2);
  write_jpeg_as(dir / "a", flat(CV_8U, orange), {});
  expect(cv::Scalar::all(240), 1);
  write_jpeg_as(dir / "a", flat(CV_8UC4, {240, 120, 10, 128}), {});
  expect(orange / 2, 2);
}

TEST(ImageFile, AllEightOrientations) {
  const TempDir dir;
  const std::vector<std::vector<double>> upright{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                                 {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                                 {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  const cv::Mat stored = cv::Mat_<uint8_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  for (int orientation = 1; orientation <= 8; ++orientation) {
    write_tiff_as(dir / "a.tif", stored, {.orientation = orientation});
    write_jpeg_as(dir / "a.jpg", stored * 40, {.orientation = orientation});
    EXPECT_EQ(samples_of(read_label(dir / "a.tif")), upright[orientation - 1]);
    EXPECT_EQ(samples_of(read_image(dir / "a.jpg", {1}) / 40), upright[orientation - 1]);
    EXPECT_EQ(RasterReader(dir / "a.jpg").size(), orientation < 5 ? Size2(2, 3) : Size2(3, 2));
  }
}

TEST(LabelFile, EveryEncodingGivesTheSameIds) {
  const TempDir dir;
  const cv::Mat ids = random_pixels(9, 13, CV_8U, 2);
  const auto with_bands = [&](const std::vector<cv::Mat>& bands) {
    cv::Mat merged;
    cv::merge(bands, merged);
    return merged;
  };
  const auto expect_ids = [&](const char* name) {
    EXPECT_EQ(samples_of(read_label(dir / name, {2, 255})), samples_of(ids)) << name;
  };
  const cv::Mat opaque(ids.size(), CV_8U, cv::Scalar(255));
  for (const bool interlaced : {false, true}) {
    for (const int bits : {1, 2, 4, 8, 16}) {
      write_png_as(dir / "grey.png", ids, {bits, interlaced});
      expect_ids("grey.png");
      write_png_as(dir / "palette.png", ids, {std::min(bits, 8), interlaced, class_palette(2)});
      expect_ids("palette.png");
    }
  }
  for (const cv::Mat& pixels :
       {ids, with_bands({ids, opaque}), with_bands({ids, ids, ids}), with_bands({ids, ids, ids, opaque})}) {
    write_png_as(dir / "bands.png", pixels, {});
    expect_ids("bands.png");
    write_tiff_as(dir / "bands.tif", pixels, {.alpha = true});
    expect_ids("bands.tif");
  }
  write_image(dir / "rgb.bmp", with_bands({ids, ids, ids}));
  expect_ids("rgb.bmp");
  write_png_as(dir / "clear.png", with_bands({ids, opaque / 2}), {});
  EXPECT_THAT(input_error([&] { read_label(dir / "clear.png"); }), HasSubstr("alpha is 128 at x=0, y=0"));
}

TEST(LabelFile, AMapTakesValuesAndColours) {
  const TempDir dir;
  LabelCoding coding{3, 255};
  coding.set_map(yaml(R"({190: 2, 255: 1, "#800040": 1, "#008000": 255})"));
  write_image(dir / "rgb.png",
              cv::Mat(cv::Mat_<uint8_t>({1, 12}, {0, 0, 0, 190, 190, 190, 128, 0, 64, 255, 255, 255})).reshape(3));
  EXPECT_THAT(samples_of(read_label(dir / "rgb.png", coding)), ElementsAre(0, 2, 1, 1));
  EXPECT_THAT(input_error([&] { read_label(dir / "rgb.png"); }),
              HasSubstr(R"(label "#800040" on 1 pixel, first at x=2, y=0)"));
  write_label(dir / "palette.png", cv::Mat_<uint16_t>({1, 3}, {0, 1, 190}), class_palette(256));
  EXPECT_THAT(samples_of(read_label(dir / "palette.png", coding)), ElementsAre(0, 255, 2));
  EXPECT_THAT(input_error([&] { coding.set_map(yaml("{7: 3}")); }), HasSubstr("neither a class from 0 to 2"));
  EXPECT_THAT(input_error([&] { coding.set_map(yaml("{red: 1}")); }), HasSubstr("#ff8000"));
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
