// Overlapping classes, from the label files to the masks.
#include <nlohmann/json.hpp>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/labels.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/ops/ops.h>

#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

/// Each colour channel of an image is on in one rectangle, and is one class.
cv::Mat side_by_side(const cv::Mat& label) {
  std::vector<cv::Mat> planes;
  cv::split(label, planes);
  cv::Mat stored;
  cv::hconcat(planes, stored);
  return stored;
}

cv::Mat read_planes(const std::string& path) { return read_label(path, {.layout = overlapping_layout(3)}); }

class Overlapping : public ProgramTest {
 protected:
  Overlapping() {
    RandomStream random(RandomKey(1));
    std::string list;
    for (int i = 0; i < 8; ++i) {
      std::vector<cv::Mat> planes(3);
      for (cv::Mat& plane : planes) {
        plane = cv::Mat::zeros(40, 56, CV_16U);
        plane(to_cv(Box{random.integer(0, 20), random.integer(0, 26), 20, 30})) = 1;
      }
      cv::merge(planes, last_label);
      write_image(dir / fmt::format("{}.png", i), last_label * 255);
      write_label(dir / fmt::format("{}_label.png", i), side_by_side(last_label), class_palette(256));
      list += fmt::format("{0}.png {0}_label.png\n", i);
    }
    dir.write("list.txt", list);
    dir.write("last.txt", "7.png 7_label.png\n");
    dir.write("job.yml", R"(
iters: 160
batch_size: 4
model: {type: UNet, base_channels: 4}
loss: {types: [{type: MixedLoss, losses: [{type: BCELoss}, {type: LovaszHingeLoss}], coef: [1, 1]}], coef: [1]}
optimizer: {type: Adam}
lr_scheduler: {type: PolynomialDecay, learning_rate: 0.03}
train_dataset:
  {type: Dataset, dataset_root: ., train_path: list.txt, num_classes: 3, transforms: [{type: RandomHorizontalFlip}, {type: Normalize}]}
val_dataset: {type: Dataset, dataset_root: ., val_path: last.txt, accept: shared_images, num_classes: 3, transforms: [{type: Normalize}]})");
  }

  nlohmann::json json_in(const std::string& name) const { return nlohmann::json::parse(read_file(dir / name)); }

  cv::Mat last_label;
};

TEST_F(Overlapping, MayLieBelowEachOther) {
  const std::string train = "train --config job.yml --use_multilabel --iters 2 --do_eval --save_dir ";
  succeed(train + "beside");
  for (int i = 0; i < 8; ++i) {
    const std::string path = dir / fmt::format("{}_label.png", i);
    std::vector<cv::Mat> planes;
    cv::split(read_planes(path), planes);
    cv::Mat stacked;
    cv::vconcat(planes, stacked);
    write_label(path, stacked, class_palette(256));
  }
  succeed(train + "below");
  EXPECT_TRUE(same_bytes("beside/iter_2/model.safetensors", "below/iter_2/model.safetensors"));
}

TEST_F(Overlapping, AreLearntScoredAndWritten) {
  succeed("train --config job.yml --use_multilabel --do_eval");
  succeed("infer 7.png --save_logits --save_probabilities --save_areas");
  const cv::Mat mask = read_planes(dir / "output/result/pseudo_color_prediction/7.png");
  const Tensor logits = read_npy(dir / "output/result/logits/7.npy");
  EXPECT_EQ(samples_of(mask), samples_of((cv::Mat(mask.size(), CV_32FC3, logits.mutable_raw()) > 0) / 255));
  EXPECT_LT(relative_error(read_npy(dir / "output/result/probabilities/7.npy"), sigmoid(logits)), 1e-6);
  EXPECT_EQ(samples_of(Predictor(dir / "output")(read_bgr(dir / "7.png"))), samples_of(mask));

  succeed("eval --config job.yml --use_multilabel --auc_roc --json scores.json");
  const cv::Scalar both = cv::sum(mask & last_label);
  const cv::Scalar predicted = cv::sum(mask);
  for (int c = 0; c < 3; ++c) {
    EXPECT_DOUBLE_EQ(json_in("scores.json")["class_iou"][c], both[c] / (600 + predicted[c] - both[c]));
    EXPECT_THAT(
        read_file(dir / "output/result/areas.csv"),
        HasSubstr(fmt::format("\"{}\",{},{:.6f}", c, static_cast<int>(predicted[c]), predicted[c] / (40 * 56))));
  }
  EXPECT_GT(json_in("scores.json")["miou"], 0.9);
  EXPECT_GT(json_in("scores.json")["auc_roc"], 0.98);
}

TEST_F(Overlapping, MoveWithTheImageThroughEveryTransform) {
  const auto dataset =
      build_dataset(yaml(fmt::format("{{type: Dataset, dataset_root: {}, train_path: list.txt, num_classes: 4, "
                                     "transforms: [{{type: AddMultiLabelAuxiliaryCategory}}, "
                                     "{{type: ResizeStepScaling}}, {{type: RandomRotation}}, {{type: "
                                     "RandomVerticalFlip, prob: 0.5}}, {{type: RandomPaddingCrop, crop_size: 64}}]}}",
                                     dir.path())));
  for (int64_t i = 0; i < 8; ++i) {
    const Sample sample = dataset->load_for_training(i, RandomKey(i));
    const std::vector<double> colors = samples_of(sample.image);
    const std::vector<double> classes = samples_of(sample.label);
    int64_t wrong = 0;
    int64_t counted = 0;
    for (size_t p = 0; p < sample.label.total(); ++p) {
      const double* own = &classes[4 * p];
      ASSERT_EQ(own[0], own[1] == 255 ? 255 : own[1] + own[2] + own[3] == 0 ? 1 : 0);
      for (size_t c = 0; c < 3 && own[0] != 255; ++c, ++counted)
        wrong += (colors[3 * p + c] > 127) != (own[c + 1] == 1);
    }
    EXPECT_LT(wrong, counted / 20);
  }
}

TEST_F(Overlapping, AreCountedAndTheirMistakesNamedBeforeTraining) {
  succeed("check --config job.yml --use_multilabel --json check.json");
  EXPECT_EQ(json_in("check.json")["train_dataset"]["class_pixels"], std::vector<int>(3, 8 * 600));
  const std::string train = "train --config job.yml ";
  EXPECT_THAT(expect_exit(2, train), HasSubstr("use --use_multilabel with num_classes 3"));
  EXPECT_THAT(expect_exit(2, train + "--use_multilabel --opts train_dataset.num_classes=5 val_dataset.num_classes=5"),
              HasSubstr("5 classes side by side"));
  EXPECT_THAT(expect_exit(2, train + "--use_multilabel --opts loss.types.0.losses.0.type=CrossEntropyLoss"),
              HasSubstr("take BCELoss"));
  EXPECT_THAT(expect_exit(2, train + "--use_multilabel --opts 'semi_supervised={type: WeakToStrong, unlabeled_dataset: "
                                     "{train_path: list.txt}}'"),
              HasSubstr("cannot go with use_multilabel"));
  write_label(dir / "3_label.png", side_by_side(last_label) * 2, class_palette(256));
  EXPECT_THAT(expect_exit(2, train + "--use_multilabel"), HasSubstr("3_label.png: label 2 on 1800 pixels"));
}

}  // namespace
}  // namespace dyseg::test
