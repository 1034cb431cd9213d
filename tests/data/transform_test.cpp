#include <set>

#include <dyseg/data/color.h>
#include <dyseg/data/transform.h>

#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

Sample transformed(const std::string& list, Sample sample, uint64_t seed = 0) {
  Transforms(yaml(list)).apply(sample, RandomKey(seed));
  return sample;
}

/// A grey image whose label holds the same numbers.
Sample numbered(int rows, int columns) {
  Sample sample{cv::Mat(rows, columns, CV_8U)};
  for (int i = 0; i < rows * columns; ++i) sample.image.data[i] = static_cast<uint8_t>(i);
  sample.image.convertTo(sample.label, CV_16U);
  return sample;
}

TEST(Transform, StepScalingDrawsEachFactorAndRoundsHalfToEven) {
  std::set<int> widths;
  for (int seed = 0; seed < 60; ++seed) {
    const Sample sample =
        transformed("[{type: ResizeStepScaling, min_scale_factor: 0.5, max_scale_factor: 1.5}]", numbered(4, 10), seed);
    EXPECT_EQ(sample.label.size(), sample.image.size());
    widths.insert(sample.image.cols);
  }
  EXPECT_THAT(widths, ElementsAre(5, 8, 10, 12, 15));
}

TEST(Transform, ResizeInterpolatesTheImageButNotTheLabel) {
  const Sample sample = transformed("[{type: Resize, target_size: [4, 1]}]", numbered(1, 2));
  EXPECT_THAT(samples_of(sample.image), ElementsAre(0, 0.25, 0.75, 1));
  EXPECT_THAT(samples_of(sample.label), ElementsAre(0, 0, 1, 1));
  EXPECT_EQ(sample.changes.at(0).before, Size2(1, 2));
  EXPECT_EQ(transformed("[{type: Resize, target_size: [30, 40], keep_ratio: true, size_divisor: 8}]", numbered(5, 10))
                .image.size(),
            cv::Size(40, 24));
}

TEST(Transform, CropReachesEveryOffsetAndPadsBottomRight) {
  std::set<std::vector<double>> images;
  std::set<std::vector<double>> labels;
  for (int seed = 0; seed < 30; ++seed) {
    const Sample sample = transformed("[{type: RandomPaddingCrop, crop_size: [2, 2]}]", numbered(1, 4), seed);
    EXPECT_EQ(samples_of(sample.image)[0], samples_of(sample.label)[0]);
    images.insert(samples_of(sample.image));
    labels.insert(samples_of(sample.label));
  }
  EXPECT_THAT(*images.begin(), ElementsAre(0, 1, 127.5, 127.5));
  EXPECT_THAT(labels,
              ElementsAre(ElementsAre(0, 1, 255, 255), ElementsAre(1, 2, 255, 255), ElementsAre(2, 3, 255, 255)));
}

TEST(Transform, FlipMirrorsBoth) {
  const Sample sample = transformed("[{type: RandomHorizontalFlip, prob: 1}]", numbered(2, 2));
  EXPECT_THAT(samples_of(sample.image), ElementsAre(1, 0, 3, 2));
  EXPECT_EQ(samples_of(sample.label), samples_of(sample.image));
  EXPECT_THAT(samples_of(transformed("[{type: RandomHorizontalFlip, prob: 0}]", numbered(1, 2)).label),
              ElementsAre(0, 1));
}

TEST(Transform, PaddingRefusesALargerImage) {
  const std::string padding = "[{type: Padding, target_size: [3, 1], im_padding_value: 9, label_padding_value: 7}]";
  EXPECT_THAT(samples_of(transformed(padding, numbered(1, 2)).image), ElementsAre(0, 1, 9));
  EXPECT_THAT(samples_of(transformed(padding, numbered(1, 2)).label), ElementsAre(0, 1, 7));
  EXPECT_THAT(input_error([&] { transformed(padding, numbered(2, 2)); }), HasSubstr("larger image, 2 x 2"));
}

TEST(Transform, NormalizeWorksByChannel) {
  const Sample pixel{cv::Mat(1, 1, CV_8UC3, cv::Scalar(0, 255, 255))};
  EXPECT_THAT(samples_of(transformed("[{type: Normalize}]", pixel).image), ElementsAre(-1, 1, 1));
  EXPECT_THAT(samples_of(transformed("[{type: Normalize, mean: [1, 0, 0.5], std: [1, 2, 0.25]}]", pixel).image),
              ElementsAre(-1, 0.5, 2));
  EXPECT_THAT(input_error([&] { transformed("[{type: Normalize, mean: [1, 0]}]", pixel); }),
              HasSubstr("2 values for an image of 3"));
  EXPECT_THAT(input_error([&] { transformed("[{type: Normalize, std: 0}]", pixel); }),
              HasSubstr("std: must be at least"));
}

// The expected values are Pillow's.
TEST(Color, MatchesPillow) {
  const auto changed = [](void (*change)(cv::Mat&, double), double amount) {
    cv::Mat image = cv::Mat_<uint8_t>({3, 9}, {200, 30,  90, 12,  240, 130, 77, 77, 77,  255, 250, 0,   5,  10,
                                               180, 130, 64, 200, 0,   0,   0,  90, 200, 210, 250, 128, 114})
                        .reshape(3);
    change(image, amount);
    std::string text;
    for (const double sample : samples_of(image)) text += fmt::format("{} ", sample);
    return text;
  };
  EXPECT_EQ(changed(scale_brightness, 1.3),
            "255 39 116 15 255 169 100 100 100 255 255 0 6 13 233 169 83 255 0 0 0 116 255 255 255 166 148 ");
  EXPECT_EQ(changed(scale_contrast, 0.6),
            "164 62 98 51 188 122 91 91 91 197 194 44 47 50 152 122 83 164 44 44 44 98 164 170 194 121 113 ");
  EXPECT_EQ(changed(scale_saturation, 1.4),
            "244 6 90 0 255 118 77 77 77 255 255 0 0 2 240 142 50 240 0 0 0 58 212 226 255 114 94 ");
  EXPECT_EQ(changed(scale_sharpness, 1.5),
            "200 30 90 12 240 130 77 77 77 255 250 0 0 0 204 130 64 200 0 0 0 90 200 210 250 128 114 ");
  EXPECT_EQ(changed(shift_hue, -17.5),
            "200 31 162 12 240 28 77 77 77 255 138 0 6 88 180 71 64 200 0 0 0 91 210 169 250 115 153 ");
}

TEST(Transform, DistortRepeatsForAKeyAndLeavesItsInputAlone) {
  const Sample original{random_pixels(8, 8, CV_8UC3)};
  const auto before = samples_of(original.image);
  const auto distorted = [&](uint64_t seed) {
    return samples_of(transformed("[{type: RandomDistort, brightness_prob: 1}]", original, seed).image);
  };
  EXPECT_EQ(distorted(1), distorted(1));
  EXPECT_NE(distorted(1), distorted(2));
  EXPECT_EQ(samples_of(original.image), before);
}

}  // namespace
}  // namespace dyseg::test
