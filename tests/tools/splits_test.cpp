// Honest splits, folds and ensembles.
#include <filesystem>

#include <nlohmann/json.hpp>

#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/ops/ops.h>

#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

class Splits : public ProgramTest {
 protected:
  void write_pair(const std::string& name, const cv::Mat& image) const {
    cv::Mat label = cv::Mat::zeros(image.size(), CV_16U);
    label.rowRange(0, 5) = 1;
    label.rowRange(5, 9) = 2;
    write_image(dir / ("set/images/" + name + ".png"), image);
    write_label(dir / ("set/masks/" + name + ".png"), label, class_palette(3));
  }
  /// Six groups of four. `pattern` takes the group's number and the member's.
  void write_groups(const std::string& pattern) const {
    std::filesystem::remove_all(dir / "set");
    for (int i = 0; i < 24; ++i)
      write_pair(fmt::format(fmt::runtime(pattern), i / 4, i % 4), random_pixels(16, 16, CV_8UC3, 256, i));
  }
  /// The first number in each name.
  std::set<int> numbers_in(const std::string& list) const {
    std::set<int> numbers;
    for (const FilePair& pair : read_list_file(dir / ("set/" + list), dir / "set", Labels::Required).pairs)
      numbers.insert(std::stoi(pair.image.substr(pair.image.find_first_of("0123456789", dir.path().size()))));
    return numbers;
  }
};

TEST_F(Splits, APatientAClipOrASceneStaysOnOneSide) {
  for (const char* pattern : {"patient{}/{}", "clip{}_frame{}", "scene{}_7_{}", "P{}-slice-{:03}"}) {
    write_groups(pattern);
    succeed("init set");
    EXPECT_EQ(numbers_in("train.txt").size() + numbers_in("val.txt").size(), 6) << pattern;
  }
  write_groups("tile_{}_{}");
  EXPECT_THAT(succeed("init set"), HasSubstr("with 4 as a gap"));
}

TEST_F(Splits, TheFramesOfOneClipAreCutWithAGap) {
  const cv::Mat landscape = random_pixels(8, 40, CV_8UC3);
  cv::Mat wide;
  cv::repeat(landscape.reshape(3, 320), 1, 8, wide);
  wide = cv::repeat(wide.reshape(3, 8), 8, 1);
  for (int i = 0; i < 30; ++i) write_pair(fmt::format("frame{}", i), wide(cv::Rect(i, 0, 64, 64)).clone());
  EXPECT_THAT(succeed("init set"), HasSubstr("as frames do"));
  EXPECT_THAT(numbers_in("val.txt"), ElementsAre(24, 25, 26, 27, 28, 29));
  EXPECT_EQ(*numbers_in("train.txt").rbegin(), 22);
  std::filesystem::rename(dir / "set/images", dir / "set/imagesTr");
  EXPECT_THAT(succeed("init set"), HasSubstr("24 pairs to train on and 6 to validate."));
}

TEST_F(Splits, AFoldersOwnListsAreItsSplit) {
  write_groups("{}_{}");
  const std::string train = "images/0_0.png masks/0_0.png\nimages/1_0.png masks/1_0.png\n";
  dir.write("set/train.txt", train);
  dir.write("set/val.txt", "images/2_0.png masks/2_0.png\n");
  EXPECT_THAT(succeed("init set"), AllOf(HasSubstr("2 pairs to train on and 1 to"), HasSubstr("21 other pairs")));
  EXPECT_EQ(read_file(dir / "set/train.txt"), train);
}

TEST_F(Splits, FoldsValidateOnEachGroupOnceAndMakeAnEnsemble) {
  write_groups("patient{}/{}");
  succeed("init set --folds 3");
  std::set<int> validated;
  for (int fold = 1; fold <= 3; ++fold) {
    std::set<int> own = numbers_in(fmt::format("folds/val_{}.txt", fold));
    EXPECT_EQ(own.size() + numbers_in(fmt::format("folds/train_{}.txt", fold)).size(), 6);
    validated.merge(own);
    EXPECT_THAT(own, testing::IsEmpty());
  }
  EXPECT_EQ(validated.size(), 6);
  EXPECT_THAT(train_on_set("--iters 8 --batch_size 4"), HasSubstr("Over 3 of 3 folds"));
  const auto summary = nlohmann::json::parse(read_file(dir / "output/folds.json"));
  const std::vector<double> scores = summary["miou"];
  const double mean = cv::mean(scores)[0];
  EXPECT_NEAR(summary["mean"], mean, 1e-12);
  EXPECT_NEAR(summary["deviation"], cv::norm(cv::Mat(scores) - mean) / std::sqrt(2), 1e-9);
  succeed("eval --config set/config.yml --model_path output/fold_2 --json second.json");
  EXPECT_NEAR(nlohmann::json::parse(read_file(dir / "second.json"))["miou"], scores.at(1), 1e-6);
  EXPECT_THAT(expect_exit(2, "eval --config set/config.yml"), HasSubstr("trained on by some fold"));

  const auto logits_of = [&](const std::string& models) {
    succeed("infer set/images/patient0/0.png --save_logits --save_dir result " + models);
    return read_npy(dir / "result/logits/0.npy");
  };
  const Tensor two = logits_of("--model_path output/fold_1") + logits_of("--model_path output/fold_2");
  EXPECT_LT(relative_error(logits_of("--model_path output/fold_1 --model_path output/fold_2") * 2, two), 1e-6);
  EXPECT_LT(relative_error(logits_of("") * 3, two + logits_of("--model_path output/fold_3")), 1e-6);
  EXPECT_THAT(expect_exit(2, "infer set/images --model_path output/fold_1 --model_path " +
                                 source_path("tests/fixtures/format_2")),
              HasSubstr("cannot make an ensemble"));
}

}  // namespace
}  // namespace dyseg::test
