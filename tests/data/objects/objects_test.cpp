// tests/parity/check_scores.py compares the same with MONAI and scikit-image.
#include <numeric>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/label_file.h>
#include <dyseg/data/objects/objects.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

Voxels<uint8_t> marks_of(const cv::Mat& mask, int64_t depth = 1) {
  Voxels<uint8_t> marks(depth, {mask.rows / depth, mask.cols});
  mask.convertTo(cv::Mat(mask.size(), CV_8U, marks.values.data()), CV_8U);
  return marks;
}

TEST(Objects, AreTheConnectedComponents) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const cv::Mat mask = (random_pixels(31, 40, CV_8U, 10, seed) < 4) / 255;
    cv::Mat numbers;
    cv::Mat statistics;
    cv::Mat centres;
    const int count = cv::connectedComponentsWithStats(mask, numbers, statistics, centres, 8, CV_32S, cv::CCL_WU) - 1;
    const std::vector<ObjectMeasures> found = measure_objects(NumberedObjects(marks_of(mask)), {2, 3}, {}, 0);
    ASSERT_EQ(std::ssize(found), count);
    for (int i = 0; i < count; ++i) {
      ASSERT_EQ(found[i].size, 6 * statistics.at<int>(i + 1, cv::CC_STAT_AREA));
      ASSERT_NEAR(found[i].centre.y, 3 * centres.at<double>(i + 1, 1), 1e-9);
    }
  }
}

TEST(Objects, MatchIfTheyShareMoreThanHalf) {
  const auto row = [](const std::vector<uint8_t>& marks) { return NumberedObjects(marks_of(cv::Mat(marks).t())); };
  EXPECT_EQ(count_matches(row({1, 1, 1, 0, 1, 1, 0, 1}), row({1, 1, 0, 0, 0, 1, 0, 1})), 2);
}

TEST(Objects, ThatTouchComeApartAgainAtTheirContact) {
  const TempDir dir;
  cv::Mat numbers = cv::Mat::zeros(20, 30, CV_16U);
  numbers(cv::Rect(2, 2, 10, 12)) = 700;
  numbers(cv::Rect(12, 2, 8, 12)) = 3;
  write_png_as(dir / "a.png", numbers, {.bits = 16});
  const cv::Mat classes = read_label(dir / "a.png", {.num_classes = 3, .numbers_objects = true});
  EXPECT_EQ(cv::countNonZero(classes == kContactClass), 4 * 12);
  const std::vector<ObjectMeasures> found = measure_objects(NumberedObjects(marks_of(classes)), {}, {}, 0);
  EXPECT_THAT(found,
              ElementsAre(testing::Field(&ObjectMeasures::voxels, 120), testing::Field(&ObjectMeasures::voxels, 96)));
}

TEST(SurfaceScores, AreThoseOfASearchThroughAllPairs) {
  const Spacing spacing{0.7, 1.1, 2.5, "mm"};
  for (uint64_t seed = 0; seed < 20; ++seed) {
    // So few are set that all of them lie on the surface.
    const std::array masks{marks_of((random_pixels(45, 11, CV_8U, 12, seed) == 0) / 255, 5),
                           marks_of((random_pixels(45, 11, CV_8U, 40, seed + 99) == 0) / 255, 5)};
    std::array<std::vector<cv::Point3d>, 2> points;
    for (int i = 0; i < 2 * 495; ++i) {
      const cv::Point3i at(i % 11, i / 11 % 9, i / 99 % 5);
      if (masks[i / 495].values[i % 495] != 0)
        points[i / 495].emplace_back(at.x * spacing.x, at.y * spacing.y, at.z * spacing.z);
    }
    double hd95 = 0;
    double near = 0;
    for (const size_t side : {0, 1}) {
      std::vector<double> distances;
      for (const cv::Point3d& own : points[side]) {
        const auto to = [&](const cv::Point3d& other) { return cv::norm(own - other); };
        near += distances.emplace_back(to(std::ranges::min(points[1 - side], {}, to))) <= 2 ? 1 : 0;
      }
      std::ranges::sort(distances);
      const double place = 0.95 * static_cast<double>(distances.size() - 1);
      const auto below = static_cast<size_t>(place);
      hd95 = std::max(hd95, std::lerp(distances[below], distances[below + 1], place - std::floor(place)));
    }
    const SurfaceScores scores = SurfaceScores::of(masks[0], masks[1], spacing, 2);
    ASSERT_NEAR(scores.hd95, hd95, 1e-5);
    ASSERT_NEAR(scores.dice, near / static_cast<double>(points[0].size() + points[1].size()), 1e-12);
  }
}

}  // namespace
}  // namespace dyseg::test
