// Values beyond 8 bits, and pixels without data.
#include <set>

#include <dyseg/data/datasets/dataset.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

class Rasters : public testing::Test {
 protected:
  Rasters() { dir.write("list.txt", "image label"); }

  Sample sample(const std::string& keys, const std::string& transforms = "") const {
    return build_dataset(
               yaml(fmt::format(
                   "{{type: Dataset, dataset_root: {}, train_path: list.txt, num_classes: 3, transforms: [{}], {}}}",
                   dir.path(), transforms, keys)))
        ->load_for_training(0, RandomKey(0));
  }

  TempDir dir;
  std::string image = dir / "image", label = dir / "label";
};

TEST_F(Rasters, EachBandIsScaledByItsRangeAndNotCut) {
  write_tiff_as(image, cv::Mat(cv::Mat_<int16_t>({1, 4}, {-100, 0, 0, 2040})).reshape(2), {});
  const ValueRange range(yaml("[[-100, 100], [0, 1020]]"), 2);
  EXPECT_THAT(samples_of(read_image(image, {2, range})), ElementsAre(0, 0, 127.5, 510));
  for (const char* wrong : {"[5, 5]", "[0]", "[[0, 1]]", "[0, .inf]", "1023"})
    EXPECT_THROW(ValueRange(yaml(wrong), 2), InputError) << wrong;
}

TEST_F(Rasters, ARangeThatDoesNotFitIsNoticed) {
  const auto misfit = [](const char* config) {
    const ValueRange range(yaml(config), 1);
    ScaleUse use;
    use.add(range.apply(cv::Mat_<uint16_t>({1, 4}, {0, 300, 600, 1023})), {});
    return use.misfit(range).value_or("fits");
  };
  EXPECT_EQ(misfit("[0, 1023]"), "fits");
  EXPECT_THAT(misfit("null"), HasSubstr("about 0 to 1023, fill only 1.6% of the range of 16 bits"));
  EXPECT_THAT(misfit("[0, 400]"), HasSubstr("50% of the images' values lie outside"));
}

TEST_F(Rasters, ColourTransformsKeepTheDepth) {
  write_tiff_as(image, random_pixels(32, 32, CV_16UC3, 65536), {});
  write_png_as(label, cv::Mat::zeros(32, 32, CV_8U), {});
  for (const char* transform :
       {"{type: RandomDistort, brightness_prob: 1, contrast_prob: 1, saturation_prob: 1, hue_prob: 1}",
        "{type: RandomBlur, prob: 1}"}) {
    std::vector<double> values = samples_of(sample("", transform).image);
    EXPECT_NE(values, samples_of(sample("").image));
    EXPECT_GT(std::set(values.begin(), values.end()).size(), 2000) << transform;
  }
}

TEST_F(Rasters, PixelsWithoutDataAreIgnored) {
  write_png_as(label, cv::Mat_<uint8_t>({1, 4}, {0, 1, 2, 1}), {});
  write_tiff_as(image, cv::Mat_<float>({1, 4}, {0, NAN, -9999, 1}), {.no_data = "-9999"});
  const Sample floats = sample("img_channels: 1, value_range: [0, 1]");
  EXPECT_THAT(samples_of(floats.label), ElementsAre(0, 255, 255, 1));
  EXPECT_THAT(samples_of(floats.image), ElementsAre(0, 127.5, 127.5, 255));

  // Red has data, although two of its samples are the mark.
  write_tiff_as(image, cv::Mat(cv::Mat_<uint8_t>({4, 3}, {0, 0, 0, 255, 0, 0, 1, 1, 1, 0, 0, 0})).reshape(3, 1),
                {.no_data = "0"});
  EXPECT_THAT(samples_of(sample("").label), ElementsAre(255, 1, 2, 255));

  write_png_as(image, cv::Mat(cv::Mat_<uint8_t>({4, 2}, {9, 255, 9, 255, 9, 0, 9, 255})).reshape(2, 1), {});
  EXPECT_THAT(samples_of(sample("ignore_index: 100").label), ElementsAre(0, 1, 100, 1));
}

TEST_F(Rasters, LabelsMayBeWideSignedOrFloat) {
  write_png_as(image, cv::Mat::zeros(1, 3, CV_8U), {});
  write_tiff_as(label, cv::Mat_<int32_t>({1, 3}, {2, -1, 100000}), {});
  EXPECT_THAT(input_error([&] { sample(""); }), HasSubstr("label -1, 100000 on 2 pixels"));
  EXPECT_THAT(samples_of(sample("label_map: {-1: 255, 100000: 1}").label), ElementsAre(2, 255, 1));
  write_tiff_as(label, cv::Mat_<float>({1, 3}, {2, NAN, -9999}), {.no_data = "-9999"});
  EXPECT_THAT(samples_of(sample("").label), ElementsAre(2, 255, 255));
  write_tiff_as(label, cv::Mat_<float>({1, 3}, {2, 0.5, 1}), {});
  EXPECT_THAT(input_error([&] { sample(""); }), HasSubstr("0.5 at x=1, y=0"));
}

TEST_F(Rasters, AMaskMayLieInAlphaOrNeedAThreshold) {
  write_png_as(image, cv::Mat::zeros(1, 3, CV_8U), {});
  write_png_as(label, cv::Mat(cv::Mat_<uint8_t>({3, 2}, {200, 0, 100, 130, 0, 255})).reshape(2, 1), {});
  EXPECT_THAT(input_error([&] { sample(""); }), HasSubstr("alpha"));
  EXPECT_THAT(samples_of(sample("label_band: alpha, label_threshold: 128").label), ElementsAre(0, 1, 1));
  write_png_as(label, cv::Mat_<uint8_t>({1, 3}, {128, 127, 255}), {});
  EXPECT_THAT(samples_of(sample("label_threshold: 128").label), ElementsAre(1, 0, 1));
  write_tiff_as(label, cv::Mat_<float>({1, 3}, {-3, 0.75, 0.25}), {});
  EXPECT_THAT(samples_of(sample("label_threshold: 0.5").label), ElementsAre(0, 1, 0));
}

}  // namespace
}  // namespace dyseg::test
