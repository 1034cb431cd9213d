// What people measure with masks: areas and objects.
#include <filesystem>

#include <nlohmann/json.hpp>
#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/engine/predictor.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

class Measuring : public ProgramTest {
 protected:
  /// One disc in each cell of a grid, and in some a second that overlaps it. Returns their number.
  int write_discs(const std::string& folder, int seed) const {
    RandomStream random{RandomKey(seed)};
    cv::Mat numbers = cv::Mat::zeros(96, 96, CV_16U);
    int count = 0;
    for (int cell = 0; cell < 9; ++cell) {
      const cv::Point2d middle(cell % 3 * 32 + random.uniform(15, 17),
                               (cell - cell % 3) * 32 / 3.0 + random.uniform(15, 17));
      const double angle = random.uniform(0, 6.3);
      const cv::Point2d apart = cv::Point2d(std::cos(angle), std::sin(angle)) * 6;
      cv::circle(numbers, middle - apart, 7, ++count, cv::FILLED);
      if (cell < 1 + seed % 3) cv::circle(numbers, middle + apart, 7, ++count, cv::FILLED);
    }
    const cv::Mat grey = (numbers > 0) / 2 + random_pixels(96, 96, CV_8U, 60, seed);
    write_tiff_pages(dir / fmt::format("{}/images/{}.tif", folder, seed), {grey},
                     {.description = "ImageJ=1.54f\nunit=micron\n", .resolution = 2});
    write_tiff_pages(dir / fmt::format("{}/masks/{}.tif", folder, seed), {numbers});
    return count;
  }
};

TEST_F(Measuring, NumberedMasksTrainAModelThatCountsDiscsThatTouch) {
  for (int seed = 0; seed < 16; ++seed) write_discs("set", seed);
  EXPECT_THAT(succeed("init set"), HasSubstr("The masks number objects"));
  train_on_set("--opts model.base_channels=8 train_dataset.transforms.1.crop_size=48 --iters 300 --batch_size 4");
  int drawn = 0;
  for (int seed = 20; seed < 26; ++seed) drawn += write_discs("new", seed);
  succeed("infer new/images --save_objects --min_area 20");
  double counted = 0;
  double area = 0;
  for (int seed = 20; seed < 26; ++seed) {
    const auto rows = read_table(fmt::format("output/result/objects/{}.csv", seed));
    const cv::Mat numbered = read_label(dir / fmt::format("output/result/objects/{}.tif", seed));
    for (const auto& row : rows) {
      ASSERT_EQ(row.at("unit"), "um");
      ASSERT_EQ(cv::countNonZero(numbered == std::stoi(row.at("object"))), std::stoi(row.at("pixels")));
      area += std::stod(row.at("area"));
      ++counted;
    }
  }
  EXPECT_NEAR(counted / drawn, 1, 0.05);
  EXPECT_NEAR(area / counted, 149 / 4.0, 3);
}

TEST_F(Measuring, ATunedThresholdGivesTheTrueAreaEverywhereAndSaysSo) {
  for (int seed = 0; seed < 10; ++seed) write_discs("set", seed);
  succeed("init set --threshold 1");
  train_on_set("--opts 'loss.types=[{type: CrossEntropyLoss, weight: [1, 30]}]' --iters 12");
  const auto area_ratio = [&](const std::string& opts) {
    succeed("eval --config set/config.yml --csv scores.csv --json scores.json " + opts);
    cv::Vec2d pixels;
    for (const auto& row : read_table("scores.csv")) {
      if (row.at("class_id") == "1")
        pixels += cv::Vec2d(std::stod(row.at("predicted_pixels")), std::stod(row.at("labelled_pixels")));
    }
    return pixels[0] / pixels[1];
  };
  dir.write("set/both.txt", read_file(dir / "set/val.txt") + read_file(dir / "set/train.txt"));
  EXPECT_NEAR(area_ratio("--opts val_dataset.val_path=both.txt"), 1, 0.005);
  EXPECT_TRUE(nlohmann::json::parse(read_file(dir / "scores.json")).contains("thresholds_tuned_on_these"));
  const auto scored = read_table("scores.csv").at(1);
  succeed("infer --save_areas " + scored.at("image"));
  EXPECT_EQ(read_table("output/result/areas.csv").at(1).at("pixels"), scored.at("predicted_pixels"));
  const std::string image = std::filesystem::path(dir.path()) / scored.at("image");
  EXPECT_EQ(cv::countNonZero(Predictor(dir / "output").segment_file(image)), std::stoi(scored.at("predicted_pixels")));

  write_discs("set", 99);
  dir.write("set/new.txt", "images/99.tif masks/99.tif");
  area_ratio("--opts val_dataset.val_path=new.txt");
  EXPECT_FALSE(nlohmann::json::parse(read_file(dir / "scores.json")).contains("thresholds_tuned_on_these"));
}

}  // namespace
}  // namespace dyseg::test
