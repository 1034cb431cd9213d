#include <set>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/color.h>
#include <dyseg/data/transforms/transform.h>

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

TEST(Transform, SizesFollowPaddleSeg) {
  const auto size_after = [](const std::string& transform) {
    return transformed("[{type: " + transform + "}]", numbered(6, 10)).image.size();
  };
  EXPECT_EQ(size_after("ResizeByLong, long_size: 25"), cv::Size(25, 15));
  EXPECT_EQ(size_after("ResizeByShort, short_size: 9"), cv::Size(15, 9));
  EXPECT_EQ(size_after("ResizeByShort, short_size: 9, max_size: 12"), cv::Size(12, 7));
  EXPECT_EQ(size_after("LimitLong, max_long: 5"), cv::Size(5, 3));
  EXPECT_EQ(size_after("LimitLong, min_long: 8, max_long: 12"), cv::Size(10, 6));
  EXPECT_EQ(size_after("ResizeRangeScaling, min_value: 20, max_value: 20"), cv::Size(20, 12));
  EXPECT_EQ(size_after("PaddingByAspectRatio"), cv::Size(10, 10));
  EXPECT_EQ(size_after("PaddingByAspectRatio, aspect_ratio: 2.5"), cv::Size(15, 6));
  EXPECT_THAT(samples_of(transformed("[{type: RandomVerticalFlip, prob: 1}]", numbered(2, 2)).label),
              ElementsAre(2, 3, 0, 1));
}

TEST(Transform, BlurAndNoiseChangeOnlyTheImage) {
  Sample original = numbered(16, 16);
  original.image = random_pixels(16, 16, CV_8U);
  const auto deviation = [](const cv::Mat& image) {
    cv::Scalar mean;
    cv::Scalar spread;
    cv::meanStdDev(image, mean, spread);
    return spread[0];
  };
  for (const std::string kind : {"gaussian", "median", "blur", "random"}) {
    const Sample blurred = transformed("[{type: RandomBlur, prob: 0.6, blur_type: " + kind + "}]", original);
    EXPECT_LT(deviation(blurred.image), 0.7 * deviation(original.image));
    EXPECT_EQ(samples_of(blurred.label), samples_of(original.label));
  }
  const double noise =
      deviation(transformed("[{type: RandomNoise, prob: 1}]", original).image - as_float(original.image));
  EXPECT_TRUE(noise > 0 && noise < 11) << noise;
}

TEST(Transform, AChoosyCropFindsTheSecondClass) {
  Sample sample{cv::Mat::zeros(1, 8, CV_8U), cv::Mat_<uint16_t>({1, 8}, {0, 0, 0, 255, 0, 0, 0, 1})};
  for (int seed = 0; seed < 20; ++seed) {
    EXPECT_THAT(
        samples_of(
            transformed("[{type: RandomPaddingCrop, crop_size: [2, 1], category_max_ratio: 0.75, loop_times: 200}]",
                        sample, seed)
                .label),
        ElementsAre(0, 1));
  }
}

TEST(Transform, AWindowOfAResizeIsOpenCvs) {
  RandomStream random(RandomKey(3));
  for (int trial = 0; trial < 200; ++trial) {
    const auto side = [&] { return static_cast<int>(random.integer(1, 40)); };
    const cv::Size from(side(), side());
    const Size2 to(side(), side());
    Sample sample{random_pixels(from.height, from.width * (trial % 5 + 1), CV_8U, 256, trial).reshape(trial % 5 + 1),
                  random_pixels(from.height, from.width, CV_16U)};
    cv::Mat image;
    cv::Mat label;
    cv::resize(as_float(sample.image), image, to_cv(to), 0, 0, cv::INTER_LINEAR);
    cv::resize(sample.label, label, to_cv(to), 0, 0, cv::INTER_NEAREST);
    const Box window =
        Box{random.integer(0, to.height - 1), random.integer(0, to.width - 1), side(), side()} & Box::of(to);
    sample.pending_size = to;
    sample.cut(window);
    ASSERT_LT(cv::norm(sample.image, image(to_cv(window)), cv::NORM_INF), 2e-3) << trial;
    ASSERT_EQ(samples_of(sample.label), samples_of(label(to_cv(window)))) << trial;
  }
}

// In any order, the label moves with the image, no value is made up, and the planned size is not passed.
TEST(Transform, RandomPipelinesKeepImageAndLabelTogether) {
  const std::vector<std::string> steps{"ResizeStepScaling",
                                       "ResizeRangeScaling, min_value: 50, max_value: 90",
                                       "RandomScaleAspect",
                                       "RandomHorizontalFlip",
                                       "RandomVerticalFlip, prob: 0.5",
                                       "RandomRotation, im_padding_value: 255",
                                       "RandomPaddingCrop, crop_size: [70, 50], im_padding_value: 255",
                                       "PaddingByAspectRatio, im_padding_value: 255",
                                       "Resize, target_size: [61, 83]"};
  for (int seed = 0; seed < 200; ++seed) {
    RandomStream random{RandomKey(seed)};
    Sample original;
    cv::resize(random_pixels(2, 3, CV_8U, 200, seed), original.image, {72, 60}, 0, 0, cv::INTER_NEAREST);
    original.image.convertTo(original.label, CV_16U);
    std::string list = "[";
    for (int i = 0; i < 3; ++i) list += "{type: " + steps[random.integer(0, std::ssize(steps) - 1)] + "},";
    const Sample sample = transformed(list += "]", original, seed);
    ASSERT_EQ(sample.image.size(), sample.label.size()) << list;
    EXPECT_GT(cv::countNonZero(cv::abs(as_float(sample.image) - as_float(sample.label)) < 0.01),
              0.7 * static_cast<double>(sample.label.total()))
        << list;
    const auto before = samples_of(original.label);
    std::set<double> known(before.begin(), before.end());
    known.insert(255);
    for (const double id : samples_of(sample.label)) ASSERT_TRUE(known.contains(id)) << list;
    if (list.find("RandomRotation") != std::string::npos) continue;  // A bound on each side does not bound their ratio.
    EXPECT_LE(sample.size().area(), Transforms(yaml(list)).bounds({60, 72}, 1).size.area() * 103 / 100) << list;
  }
}

TEST(Transform, TruncatingEarlyChangesNothing) {
  const Sample original{random_pixels(20, 30, CV_8UC3)};
  const std::string geometry =
      "[{type: ResizeStepScaling}, {type: RandomPaddingCrop, crop_size: 24}, {type: RandomHorizontalFlip}";
  for (int seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(
        samples_of(
            transformed(
                geometry +
                    ", {type: RandomDistort, brightness_prob: 0, contrast_prob: 0, saturation_prob: 0, hue_prob: 0}]",
                original, seed)
                .image),
        samples_of(truncate_to_bytes(transformed(geometry + "]", original, seed).image)));
  }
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
