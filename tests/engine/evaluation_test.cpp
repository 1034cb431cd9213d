#include <dyseg/engine/inference.h>
#include <dyseg/engine/metrics.h>
#include <dyseg/framework/registry.h>

#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

/// Class 0's logit is the pixel, and class 1's is the mean of all that the model sees.
class Probe : public SegmentationModel {
 public:
  explicit Probe(const Options& /*options*/) {}
  std::vector<Logits> operator()(const Tensor& image) const override {
    return {{concat({image, image * 0 + mean(image)}), image}};
  }
  int64_t output_count() const override { return 1; }
  int64_t num_classes() const override { return 2; }
  int64_t in_channels() const override { return 1; }
  std::vector<std::string> classifiers() const override { return {}; }
};

const Register<SegmentationModel, Probe> kProbe("Probe", "", {});

Tensor probe(const std::string& test_config, const cv::Mat& image, const std::string& transforms = "[]") {
  const Model model({yaml("type: Probe"), {}, {}, {}}, Device::cpu());
  model.network->set_training(false);
  Sample sample{image};
  Transforms(yaml(transforms)).apply(sample, RandomKey(0));
  return predict_logits(model, sample, InferenceOptions(yaml(test_config))).full_size();
}

TEST(SlidingWindow, TheLastWindowShiftsBack) {
  EXPECT_THAT(window_starts(1000, 512, 341), ElementsAre(0, 341, 488));
  EXPECT_THAT(window_starts(8, 4, 2), ElementsAre(0, 2, 4));
  EXPECT_THAT(window_starts(300, 512, 341), ElementsAre(0));
}

TEST(SlidingWindow, AveragesTheWindowsOverEachPixel) {
  const cv::Mat row = cv::Mat_<uint8_t>({1, 5}, {0, 3, 6, 9, 30});
  const auto expected = ElementsAre(0, 3, 6, 9, 30, 3, 3, 9, 15, 15);
  EXPECT_THAT(probe("{is_slide: true, crop_size: [3, 9], stride: [2, 9]}", row).to_vector(), expected);
  EXPECT_THAT(probe("{is_slide: true, crop_size: [9, 3], stride: [9, 2]}", row.t()).to_vector(), expected);
  EXPECT_THAT(input_error([&] { probe("{is_slide: true, crop_size: 2, stride: 3}", row); }), HasSubstr("gaps"));
  EXPECT_THAT(input_error([&] { probe("{is_slide: true}", row); }), HasSubstr("needs a crop_size"));
}

TEST(Inference, UndoesPaddingAndResizingLastToFirst) {
  const cv::Mat image = random_pixels(3, 5, CV_8U);
  const Tensor logits =
      probe("{}", image, "[{type: Resize, target_size: [10, 6], interp: NEAREST}, {type: Padding, target_size: 16}]");
  ASSERT_EQ(logits.shape(), Shape({1, 2, 3, 5}));
  const auto values = logits.to_vector();
  EXPECT_EQ(std::vector<double>(values.begin(), values.begin() + 15), samples_of(image));
}

TEST(Inference, AveragesOverScalesAndFlipsBack) {
  const cv::Mat image = random_pixels(4, 6, CV_8U);
  const Tensor plain = probe("{scales: 0.5}", image);
  EXPECT_LT(relative_error(probe("{aug_eval: true, flip_horizontal: true, flip_vertical: true}", image), plain), 1e-6);
  EXPECT_LT(relative_error(probe("{aug_eval: true, scales: [0.5, 1]}", image),
                           (resize(resize(plain, {2, 3}), {4, 6}) + plain) / 2),
            1e-6);
}

TEST(Metrics, FollowTheirDefinitionsAndLeaveOutAnAbsentClass) {
  ConfusionMatrix confusion({"a", "b", "absent", "invented"}, 255);
  confusion.add_image(std::vector<uint16_t>{0, 0, 0, 0, 1, 1, 255}, std::vector<uint16_t>{0, 0, 1, 3, 1, 1, 2});
  const Metrics metrics = confusion.metrics();
  EXPECT_DOUBLE_EQ(metrics.miou, (2.0 / 4 + 2.0 / 3 + 0) / 3);
  EXPECT_DOUBLE_EQ(metrics.dice, (4.0 / 6 + 4.0 / 5 + 0) / 3);
  EXPECT_DOUBLE_EQ(metrics.accuracy, 4.0 / 6);
  EXPECT_DOUBLE_EQ(metrics.kappa, (4.0 / 6 - 14.0 / 36) / (1 - 14.0 / 36));
  EXPECT_DOUBLE_EQ(metrics.classes[0].precision, 1);
  EXPECT_DOUBLE_EQ(metrics.classes[0].recall, 0.5);
  EXPECT_THAT(metrics.to_json(-1), HasSubstr(R"("class_iou":[0.5,0.6666666666666666,null,0.0])"));
  EXPECT_THAT(log_of([&] { metrics.log(); }),
              AllOf(HasSubstr("[EVAL] #Images: 1 mIoU: 0.3889 Acc: 0.6667 Kappa: 0.4545 Dice: 0.4889"),
                    testing::ContainsRegex("absent +n/a"), HasSubstr("1 of 4 classes")));
  EXPECT_THAT(input_error([] { ConfusionMatrix({"a"}, 255).metrics(); }), HasSubstr("nothing to score"));
}

}  // namespace
}  // namespace dyseg::test
