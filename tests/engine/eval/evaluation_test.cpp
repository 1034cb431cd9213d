#include <dyseg/engine/eval/metrics.h>
#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/framework/registry.h>
#include <dyseg/ops/support/internal_ops.h>

#include "support/function_model.h"
#include "support/images.h"

namespace dyseg::test {
namespace {

int64_t most_pixels = INT64_MAX;

/// Class 0's logit is the pixel, and class 1's is the mean of all that the model sees.
class Probe : public SegmentationModel {
 public:
  explicit Probe(const Options& /*options*/) {}
  std::vector<Logits> operator()(const Tensor& image) const override {
    if (image.device() == Device::cpu() && image.count() > most_pixels) throw OutOfMemory("another process took it");
    return {{undescribed(concat({image, image * 0 + mean(image)})), image}};
  }
  int64_t output_count() const override { return 1; }
  int64_t num_classes() const override { return 2; }
  int64_t in_channels() const override { return 1; }
  std::vector<std::string> classifiers() const override { return {}; }
};

const Register<SegmentationModel, Probe> kProbe("Probe", "", {});

class Collector : public Receiver {
 public:
  explicit Collector(Tensor whole) : whole_(std::move(whole)) {}
  bool wants_logits() const override { return true; }
  void take(const Box& box, const Tensor& /*labels*/, const Tensor& logits) override {
    add_patch(whole_, logits, box.corner());
  }

 private:
  Tensor whole_;
};

Tensor probe(const std::string& test_config, const cv::Mat& image, const std::string& transforms = "[]") {
  const Model model({yaml("type: Probe"), yaml(transforms), {}, {}}, Device::cpu());
  model.network->set_training(false);
  Tensor logits;
  Segmenter(model, InferenceOptions(yaml(test_config))).segment({"probe", {plane_of(image), image.type()}, image}, [&] {
    return std::make_unique<Collector>(logits = zeros({1, 2, image.rows, image.cols}, Device::cpu()));
  });
  return logits;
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

/// PaddleSeg's sliding inference, on whole tensors.
Tensor slide_plainly(const Tensor& image, Size2 window, Size2 stride) {
  window = (Box::of(window) & Box::of(image.plane())).size();
  const Tensor total = zeros(image.shape().with(1, 2), Device::cpu());
  const Tensor count = zeros(image.shape(), Device::cpu());
  for (const int64_t top : window_starts(image.size(2), window.height, stride.height)) {
    for (const int64_t left : window_starts(image.size(3), window.width, stride.width)) {
      const Tensor part = crop(image, {top, left}, window);
      add_patch(total, concat({part, part * 0 + mean(part)}), {top, left});
      add_patch(count, part * 0 + 1, {top, left});
    }
  }
  return total / count;
}

TEST(Inference, BandsGiveWhatWholeTensorsDo) {
  const cv::Mat image = random_pixels(601, 1203, CV_8U);  // Several bands, of several boxes.
  const Tensor pixels = resize(cast(stack_images({image}), DType::Float32), {500, 700});
  const Tensor input = full({1, 1, 520, 730}, 127.5, Device::cpu());
  add_patch(input, pixels - 127.5F, 0);
  Tensor total = zeros({1, 2, 520, 730}, Device::cpu());
  for (const Size2 size : {Size2(156, 219), Size2(780, 1095)}) {
    const Tensor view = resize(input, size);
    total = total + resize(slide_plainly(view, {200, 170}, {130, 170}) +
                               flip(slide_plainly(flip(view, 2), {200, 170}, {130, 170}), 2),
                           input.plane());
  }
  const Tensor found = probe(
      "{is_slide: true, crop_size: [170, 200], stride: [170, 130], aug_eval: true, scales: [0.3, 1.5], flip_vertical: "
      "true}",
      image, "[{type: Resize, target_size: [700, 500]}, {type: Padding, target_size: [730, 520]}]");
  EXPECT_LT(relative_error(found, resize(crop(total / 4, 0, {500, 700}), {601, 1203})), 1e-6);
}

TEST(Inference, AfterRunningOutOfMemoryItTriesSmallerAndSaysThatWindowsChangeTheAnswer) {
  const cv::Mat image = random_pixels(1800, 1700, CV_8U);
  most_pixels = int64_t{1024} * 1024;
  Tensor logits;
  EXPECT_THAT(log_of([&] { logits = probe("{}", image); }),
              AllOf(HasSubstr("Memory ran out"), HasSubstr("because mystery has no description")));
  EXPECT_LT(
      relative_error(logits.elements(0, {1, 2, 1, 1}),
                     slide_plainly(cast(stack_images({image}), DType::Float32), 1024, 682).elements(0, {1, 2, 1, 1})),
      1e-6);
  most_pixels = 10;
  EXPECT_THAT(message_of<OutOfMemory>([&] { probe("{}", image); }), HasSubstr("probe (1700 x 1800): another process"));
  most_pixels = INT64_MAX;
}

TEST(Metrics, FollowTheirDefinitionsAndLeaveOutAnAbsentClass) {
  ConfusionMatrix confusion({"a", "b", "absent", "invented"}, 255);
  const PixelCounts counts(4, 255, Device::cpu());
  counts.add(from_vector<int32_t>({7}, {0, 0, 0, 0, 1, 1, 255}), from_vector<int32_t>({7}, {0, 0, 1, 3, 1, 1, 2}));
  EXPECT_DOUBLE_EQ(confusion.add(counts), 2.0 / 6);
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

TEST(Metrics, CoverClassesBeyondThePairedOnes) {
  ConfusionMatrix confusion(std::vector<std::string>(4096, "c"), 255);
  const PixelCounts counts(4096, 255, Device::cpu());
  counts.add(from_vector<int32_t>({6}, {4095, 4095, 4095, 1, 1, 255}),
             from_vector<int32_t>({6}, {4095, 4095, 1, 1, 2, 1}));
  EXPECT_DOUBLE_EQ(confusion.add(counts), 2.0 / 5);
  const Metrics metrics = confusion.metrics();
  EXPECT_DOUBLE_EQ(metrics.classes[4095].iou, 2.0 / 3);
  EXPECT_DOUBLE_EQ(metrics.classes[1].iou, 1.0 / 3);
  EXPECT_EQ(metrics.confusion.at(1024 + 2), 1);
  EXPECT_EQ(metrics.confusion.at(255 * 1024 + 1), 0) << "255 is ignored";
}

}  // namespace
}  // namespace dyseg::test
