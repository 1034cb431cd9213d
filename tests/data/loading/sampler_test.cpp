#include <dyseg/data/check/survey.h>
#include <dyseg/data/loading/sampler.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

class Sampling : public testing::Test {
 protected:
  /// `more` are further keys of the data set.
  std::shared_ptr<Dataset> dataset(const std::string& list, const std::string& more) const {
    dir.write("list.txt", list);
    return build_dataset(yaml(fmt::format(
        "{{type: Dataset, dataset_root: {}, train_path: list.txt, num_classes: 2, accept: shifted_pairs, transforms: "
        "[{{type: ResizeStepScaling, min_scale_factor: 1, max_scale_factor: 1}}, {{type: RandomPaddingCrop, crop_size: "
        "32}}], {}}}",
        dir.path(), more)));
  }
  /// Class 1 is a small spot, and the image shows it.
  void write_pair(const std::string& name, int side) const {
    cv::Mat label = cv::Mat::zeros(side, side, CV_8U);
    label(cv::Rect(side - 20, 9, 3, 3)) = 1;
    write_tiff_as(dir / (name + ".tif"), 200 * label + random_pixels(side, side, CV_8U, 50), {.tile = 64});
    write_png_as(dir / (name + ".png"), label, {});
  }

  TempDir dir;
};

TEST_F(Sampling, ByAreaFollowsThePixels) {
  write_pair("a", 32);
  write_pair("b", 96);
  const Sampler sampler(*dataset("a.tif a.png\nb.tif b.png\n", "sampling: by_area"), {{32, 96}}, 2000, RandomKey(1));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(sampler.at(0), 0, &Draw::index)), 200, 40);
}

TEST_F(Sampling, CropsOfASceneFitTheirLabelsAndFindARareClass) {
  write_pair("scene", 1100);
  const auto scene = dataset("scene.tif scene.png\n", "sampling: by_area, rare_class_share: 0.5");
  ASSERT_LT(scene->pixels_read_of(1100), 64 * 64);
  const Sampler sampler(*scene, survey_dataset(*scene, {}).sampling, 100, RandomKey(1));
  int with_spot = 0;
  for (int64_t i = 0; const Draw& draw : sampler.at(0)) {
    const Sample crop = scene->load_for_training(draw.index, RandomKey(i++), Recoloring::Applied, draw.focus);
    cv::Mat grey;
    cv::extractChannel(crop.image, grey, 0);
    ASSERT_EQ(cv::countNonZero((grey > 100) != (crop.label == 1)), 0);
    with_spot += cv::countNonZero(crop.label) == 9 ? 1 : 0;
  }
  EXPECT_NEAR(with_spot, 50, 15);
}

}  // namespace
}  // namespace dyseg::test
