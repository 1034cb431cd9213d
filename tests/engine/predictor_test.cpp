#include <array>
#include <future>
#include <thread>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/image_file.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/predictor.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

class Predicting : public testing::Test {
 protected:
  static cv::Mat converted(const cv::Mat& image, int code) {
    cv::Mat result;
    cv::cvtColor(image, result, code);
    return result;
  }
  static int differences(const cv::Mat& a, const cv::Mat& b) { return cv::countNonZero(a != b); }

  Predictor predictor{source_path("tests/fixtures/format_1/checkpoint"), {.device = "cpu"}};
  cv::Mat bgr = read_bgr(source_path("tests/fixtures/format_1/image.png"));
};

TEST_F(Predicting, TakesOpenCvsImages) {
  EXPECT_EQ(cv::norm(converted(bgr, cv::COLOR_BGR2RGB), read_image(source_path("tests/fixtures/format_1/image.png"))),
            0);
  const cv::Mat mask = predictor(bgr);
  ASSERT_EQ(mask.type(), CV_16U);
  EXPECT_EQ(predictor.class_names().at(mask.at<uint16_t>(0, 0)), "sky");
  EXPECT_GT(differences(mask, predictor(converted(bgr, cv::COLOR_BGR2RGB))), 100);

  cv::Mat deep;
  bgr.convertTo(deep, CV_16U, 257);
  EXPECT_EQ(differences(mask, predictor(deep)), 0);
  EXPECT_EQ(differences(mask, predictor(converted(bgr, cv::COLOR_BGR2BGRA))), 0);
  const cv::Mat grey = converted(bgr, cv::COLOR_BGR2GRAY);
  EXPECT_EQ(differences(predictor(grey), predictor(converted(grey, cv::COLOR_GRAY2BGR))), 0);
  const cv::Mat window = bgr(cv::Rect(3, 5, 40, 30));
  EXPECT_EQ(differences(predictor(window), predictor(window.clone())), 0);
}

TEST_F(Predicting, TakesRgbGivesProbabilitiesAndCanBeCancelled) {
  bool stops = false;
  const Predictor of_rgb(source_path("tests/fixtures/format_1/checkpoint"),
                         {.device = "cpu", .takes_rgb = true, .is_cancelled = [&] { return stops; }});
  const cv::Mat mask = predictor(bgr);
  EXPECT_EQ(differences(mask, of_rgb(converted(bgr, cv::COLOR_BGR2RGB))), 0);
  EXPECT_EQ(differences(mask, of_rgb(converted(bgr, cv::COLOR_BGR2RGBA))), 0);
  const cv::Mat planes = predictor.probabilities(bgr);
  EXPECT_NEAR(cv::sum(planes)[0], static_cast<double>(mask.total()), 0.01);
  for (int y = 0; y < mask.rows; ++y) EXPECT_GE(planes.at<float>(mask.at<uint16_t>(y, 7), y, 7), 1.0 / 6);
  stops = true;
  EXPECT_THROW(of_rgb(bgr), Cancelled);
}

TEST_F(Predicting, NamesBadInput) {
  EXPECT_THAT(input_error([&] { predictor(cv::Mat()); }), HasSubstr("empty"));
  EXPECT_THAT(input_error([&] { predictor(cv::Mat(8, 8, CV_8UC2)); }), HasSubstr("2 channels, but the model takes 3"));
  EXPECT_THAT(input_error([&] { predictor(cv::Mat(8, 8, CV_64FC3)); }), HasSubstr("CV_64FC3"));
}

TEST_F(Predicting, WaitsForOtherJobsAndRefusesAPrecisionThatItsDeviceLacks) {
  auto turn = take_turn();
  auto mask = std::async(std::launch::async, predictor, bgr);
  EXPECT_EQ(mask.wait_for(std::chrono::milliseconds(500)), std::future_status::timeout);
  turn.unlock();
  EXPECT_EQ(mask.get().size(), bgr.size());
  EXPECT_THAT(input_error([] {
                Predictor(source_path("tests/fixtures/format_1/checkpoint"), {.device = "cpu", .precision = "tf32"});
              }),
              HasSubstr("needs a GPU"));
}

TEST_F(Predicting, GivesEachThreadItsOwnAnswer) {
  const Predictor second(source_path("tests/fixtures/format_1/checkpoint"), {.device = "cpu"});
  std::array<cv::Mat, 4> expected;
  const auto image = [&](int i) { return bgr.rowRange(0, bgr.rows - 7 * i); };
  for (int i = 0; i < 4; ++i) expected[i] = predictor(image(i));
  std::array<std::jthread, 4> threads;
  for (int i = 0; i < 4; ++i) {
    threads[i] = std::jthread([&, i] {
      for (int round = 0; round < 5; ++round)
        EXPECT_EQ(differences((i == 0 ? second : predictor)(image(i)), expected[i]), 0);
    });
  }
}

}  // namespace
}  // namespace dyseg::test
