// dyseg check, init and import.
#include <filesystem>

#include <nlohmann/json.hpp>
#include <opencv2/imgproc.hpp>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/framework/weights/weight_files.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

using nlohmann::json;
using testing::Not;

class DataTools : public ProgramTest {
 protected:
  std::string label_path(int i) const { return dir / fmt::format("scenes/labels/train_00{}.png", i); }

  void recode_labels(const std::function<cv::Mat(const cv::Mat&)>& recode) const {
    for (const auto& entry : std::filesystem::directory_iterator(dir / "scenes/labels"))
      write_png_as(entry.path(), recode(read_label(entry.path())), {});
  }

  static std::string proposed_map(const std::string& report) {
    const size_t at = report.find("label_map: {") + 11;
    const std::string map = report.substr(at, report.find('}', at) + 1 - at);
    return fmt::format(" 'train_dataset.label_map={0}' 'val_dataset.label_map={0}'", map);
  }
};

TEST_F(DataTools, CheckDescribesSoundDataAndTrainSkipsWhatHasNotChanged) {
  dir.write("scenes/val.txt", "images/val_000.png labels/val_000.png\ncopy.bmp labels/copy.png");
  dir.write("scenes/labels/copy.png", read_file(label_path(0)));
  write_image(dir / "scenes/copy.bmp", read_image(dir / "scenes/images/train_000.png"));
  EXPECT_THAT(expect_exit(2, "check --config job.yml"),
              testing::ContainsRegex("1 images of val_dataset are in train_dataset too.*copy.bmp"));
  EXPECT_THAT(succeed("check --config job.yml --json report.json --opts val_dataset.accept=shared_images"),
              AllOf(testing::ContainsRegex("\n  sign +[0-9]+ "), HasSubstr("Suggested class weights"),
                    HasSubstr("Planned peak memory of training")));
  int64_t sky = 0;
  for (int i = 0; i < 5; ++i) sky += cv::countNonZero(read_label(label_path(i)) == 0);
  EXPECT_EQ(json::parse(read_file(dir / "report.json"))["train_dataset"]["class_pixels"][0], sky);
  EXPECT_GT(cv::norm(read_image(dir / "output/check/train_dataset.jpg")(cv::Rect(4, 24, 99, 99)), cv::NORM_INF), 64);

  write_label(label_path(3), read_label(label_path(3)), class_palette(256));
  EXPECT_THAT(succeed("train --config job.yml --iters 1"), HasSubstr("5 pairs, 4 of them unchanged"));
  write_label(label_path(3), read_label(label_path(3)).setTo(9), class_palette(256));
  EXPECT_THAT(expect_exit(2, "train --config job.yml --overwrite"),
              AllOf(HasSubstr("train_003.png: label 9"), Not(HasSubstr("[TRAIN]"))));
}

TEST_F(DataTools, CheckReportsEveryFaultInOnePass) {
  const cv::Mat ids = read_label(label_path(0));
  write_jpeg_as(label_path(0), cv::Mat::zeros(ids.size(), CV_8U), {});
  cv::Mat smooth = cv::Mat::zeros(ids.size(), CV_8U);
  cv::circle(smooth, {40, 40}, 30, 255, cv::FILLED, cv::LINE_AA);
  write_png_as(label_path(1), smooth, {});
  ids(cv::Rect(7, 3, 4, 5)) = 6;
  write_png_as(label_path(2), ids, {});
  write_png_as(label_path(3), cv::Mat::zeros(3, 4, CV_8U), {});
  dir.write("scenes/images/train_002.png", "");
  dir.write("scenes/images/train_004.png", read_file(dir / "scenes/images/train_004.png").substr(0, 900));
  std::filesystem::remove(dir / "scenes/images/val_001.png");
  const std::string report = expect_exit(2, "check --config job.yml --json report.json --opts batch_size=9");
  for (const char* part : {"the data has 9 faults", "JPEG labels (1)", "Labels with anti-aliased edges (1)",
                           "train_002.png: label 6 on 20 pixels, first at x=7, y=3", "train_003.png is 4 x 3",
                           "train_002.png: the file is empty", "train_004.png: the PNG file is truncated",
                           "val.txt:2: image", "a batch takes 9 images"}) {
    EXPECT_THAT(report, HasSubstr(part));
  }
  EXPECT_EQ(json::parse(read_file(dir / "report.json"))["faults"].size(), 9);
  dir.write("scenes/train.txt", "\n");
  EXPECT_THAT(expect_exit(2, "check --config job.yml"), HasSubstr("train.txt: the list is empty"));
}

TEST_F(DataTools, OtherEncodingsAreRefusedWithAMapThatWorks) {
  const std::string train = "train --config job.yml --deterministic --iters 1 --do_eval --save_dir ";
  const auto weights_of = [&](const std::string& run) {
    std::vector<std::vector<float>> weights;
    for (const auto& [name, tensor] : read_safetensors(dir / (run + "/iter_1/model.safetensors")).tensors)
      weights.push_back(tensor.to_vector());
    return weights;
  };
  succeed(train + "plain");
  recode_labels([](const cv::Mat& ids) { return cv::Mat(ids * 38); });  // 255 stays 255.
  succeed(train + "spread --opts" + proposed_map(expect_exit(2, train + "refused")));
  EXPECT_TRUE(weights_of("plain") == weights_of("spread"));

  recode_labels([](const cv::Mat& ids) {
    cv::Mat colored;
    cv::merge(std::vector<cv::Mat>{ids, cv::Mat(ids).clone().setTo(7, ids != 255), ids}, colored);
    return colored;
  });
  succeed(train + "colored --opts" + proposed_map(expect_exit(2, train + "refused")));
  EXPECT_TRUE(weights_of("plain") == weights_of("colored"));
}

TEST_F(DataTools, BinaryMasksNeverTrainOnBackgroundAlone) {
  recode_labels([](const cv::Mat& ids) { return cv::Mat(ids == 1); });
  const std::string train =
      "train --config job.yml --iters 1 --opts train_dataset.num_classes=2 val_dataset.num_classes=2 "
      "loss.types.0.weight=null";
  const std::string report = expect_exit(2, train);
  EXPECT_THAT(report, HasSubstr("label_map: {0: 0, 255: 1}"));
  succeed(train + proposed_map(report));
}

TEST_F(DataTools, InitPairsSplitsAndWritesAConfigThatTrainsOnAllBands) {
  std::filesystem::create_directories(dir / "my data/Images");
  for (int i = 0; i < 11; ++i) {
    write_tiff_as(dir / fmt::format("my data/Images/tile {}.tif", i),
                  random_pixels(40, 48 * 5, CV_16U, 4096, i).reshape(5), {});
    cv::Mat ids = random_pixels(40, 48, CV_16U, 2, i) * 15;
    ids.at<uint16_t>(0) = i < 2 ? 190 : 0;
    write_label(dir / fmt::format("my data/masks/tile {}_mask.png", i == 10 ? 99 : i), ids, class_palette(256));
  }
  EXPECT_THAT(
      succeed("init 'my data' --seed 3"),
      AllOf(HasSubstr("1 images have no mask"), HasSubstr("tile 99_mask.png"), HasSubstr("8 pairs to train on and 2")));
  for (const char* list : {"my data/train.txt", "my data/val.txt"})
    EXPECT_THAT(read_file(dir / list), testing::ContainsRegex("tile [01]_mask"));
  EXPECT_THAT(read_file(dir / "my data/config.yml"),
              AllOf(HasSubstr("label_map: {0: 0, 15: 1, 190: 2}"), HasSubstr("img_channels: 5")));
  EXPECT_THAT(succeed("init 'my data' --seed 3"), HasSubstr("Next: dyseg train --config 'my data/config.yml'"));
  append_to_file(dir / "my data/config.yml", "# Mine.\n");
  EXPECT_THAT(expect_exit(2, "init 'my data'"), HasSubstr("config.yml exists"));
  succeed("train --config 'my data/config.yml' --iters 2 --do_eval");
  EXPECT_THAT(read_file(dir / "output/best_model/model.safetensors").substr(0, 1 << 16), HasSubstr("[16,5,3,3]"));
  succeed("infer 'my data/Images/tile 0.tif'");
}

TEST_F(DataTools, FromLabelmeToARunInThreeCommands) {
  const auto shape = [](const char* label, const char* type, const json& points) {
    return json{{"label", label}, {"shape_type", type}, {"points", points}};
  };
  json shapes{shape("roof", "polygon", {{2, 2}, {20, 2}, {2, 20}}),
              shape("roof", "rectangle", {{40, 12}, {30, 2}}),
              shape("tree", "circle", {{60, 10}, {60, 16}}),
              shape("路", "line", {{0, 40}, {30, 40}}),
              shape("路", "linestrip", {{45, 30}, {45, 50}, {70, 50}}),
              shape("__ignore__", "point", {{75, 30}}),
              shape("tree", "mask", {{5, 58}, {6, 58}})};
  // A PNG of two pixels, off and on.
  shapes[6]["mask"] = "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABAQAAAADcWUInAAAACklEQVR4nGNwAAAAQgBBKTf07wAAAABJRU5ErkJggg==";
  for (const std::string name : {"a", "b", "c"}) {
    write_image(dir / ("drawn/" + name + ".jpg"), random_pixels(64, 96, CV_8UC3));
    dir.write("drawn/" + name + ".json", "\xef\xbb\xbf" + json{{"shapes", shapes},
                                                               {"imagePath", "..\\drawn\\" + name + ".jpg"},
                                                               {"imageWidth", 96},
                                                               {"imageHeight", 64}}
                                                              .dump());
  }
  dir.write("drawn/cut.json", R"({"shapes": [)");
  dir.write("set/class_names.txt", "_background_\ntree\n");
  EXPECT_THAT(expect_exit(2, "import drawn set"), AllOf(HasSubstr("cut.json"), HasSubstr("Wrote 3 masks")));
  EXPECT_EQ(read_file(dir / "set/class_names.txt"), "_background_\ntree\nroof\n路\n");
  const cv::Mat_<uint16_t> ids = read_label(dir / "set/labels/a.png");
  for (const auto& [x, y, id] : std::vector<std::array<int, 3>>{{5, 5, 2},
                                                                {18, 18, 0},
                                                                {40, 12, 2},
                                                                {41, 12, 0},
                                                                {66, 10, 1},
                                                                {65, 15, 0},
                                                                {15, 44, 3},
                                                                {15, 48, 0},
                                                                {60, 50, 3},
                                                                {58, 40, 0},
                                                                {78, 30, 255},
                                                                {5, 58, 0},
                                                                {6, 58, 1}}) {
    EXPECT_EQ(ids(y, x), id) << x << ", " << y;
  }
  succeed("init set");
  EXPECT_THAT(succeed("train --config set/config.yml --iters 1 --do_eval --opts val_dataset.accept=shared_images"),
              HasSubstr("\n  roof "));
}

TEST_F(DataTools, ACocoFileOfAHundredMegabytesIsNeverHeld) {
  write_image(dir / "a.png", random_pixels(8, 8, CV_8UC3));
  OutputFile file(dir / "coco.json");
  file.write(R"({"annotations": [)");
  std::string entry = R"({"image_id":1,"category_id":1,"segmentation":[[)";
  for (int i = 0; i < 40; ++i) entry += "1,1,1,1,1,1,";
  entry += "1,1,4,1,4,3,1,3]]}";
  for (size_t bytes = 0; bytes < 100'000'000; bytes += entry.size() + 1) file.write(entry + ",");
  file.write(entry + R"(], "images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "a"}]})");
  file.commit();
  const Outcome outcome = run("import coco.json set");
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_LT(outcome.peak_mib, 150);
  EXPECT_EQ(cv::countNonZero(read_label(dir / "set/labels/a.png")), 6);
}

TEST_F(DataTools, MasksThatNumberObjectsAreNoClasses) {
  const auto write_cells = [&](const std::function<int(int)>& count_in, int step) {
    for (int i = 0; i < 4; ++i) {
      cv::Mat ids = cv::Mat::zeros(48, 64, CV_16U);
      for (int cell = 0; cell < count_in(i); ++cell) ids(cv::Rect(cell % 8 * 8, cell / 8 * 8, 5, 5)) = 1 + step * cell;
      write_label(dir / fmt::format("cells/masks/{}.png", i), ids, class_palette(256));
      write_image(dir / fmt::format("cells/images/{}.png", i), random_pixels(48, 64, CV_8UC3, 256, i));
    }
  };
  write_cells([](int /*image*/) { return 30; }, 2);
  EXPECT_THAT(succeed("init cells"), HasSubstr("each is one small lump"));
  write_cells([](int image) { return 5 + image; }, 1);
  EXPECT_THAT(succeed("init cells"), HasSubstr("between 5 and 8"));
  EXPECT_THAT(read_file(dir / "cells/config.yml"), HasSubstr("label_objects: true"));
  succeed("init cells --threshold 1");
  EXPECT_THAT(read_file(dir / "cells/config.yml"), HasSubstr("num_classes: 2\n"));

  dir.write("cells/all.txt", "images/0.png masks/0.png\nimages/1.png masks/1.png\nimages/3.png masks/3.png");
  const std::string check =
      "check --config job.yml --opts val_dataset=null loss.types.0.weight=null train_dataset.dataset_root=cells "
      "train_dataset.train_path=all.txt train_dataset.num_classes=9 ";
  EXPECT_THAT(expect_exit(2, check), HasSubstr("Labels that number objects"));
  succeed(check + "train_dataset.accept=object_numbers");
  succeed(check + "'train_dataset.class_names=[a, b, c, d, e, f, g, h, i]'");
}

TEST_F(DataTools, ImportsCocoPolygonsAndRuns) {
  write_image(dir / "pictures/a.png", random_pixels(3, 4, CV_8UC3));
  const auto coco = [&](int width) {
    return dir.write("coco.json",
                     R"({"categories": [{"id": 9, "name": "cat"}, {"id": 4, "name": "dog"}], "annotations": [
        {"image_id": 7, "category_id": 4, "segmentation": [[0, 0, 1, 0, 1, 1, 0, 1]]}, {"image_id": 7, "category_id": 9, "segmentation": {"counts": [7, 1, 4]}},
        {"image_id": 7, "category_id": 4, "segmentation": {"counts": "9110"}}], "images": [{"id": 7, "file_name": "a.png", "height": 3, "width": )" +
                         std::to_string(width) + "}]}");
  };
  succeed("import " + coco(4) + " set --images pictures");
  EXPECT_THAT(samples_of(read_label(dir / "set/labels/a.png")), ElementsAre(2, 0, 0, 2, 0, 0, 1, 0, 0, 0, 0, 2));
  EXPECT_THAT(expect_exit(2, "import " + coco(5) + " set --images pictures"), HasSubstr("drawn on 5 x 3 pixels"));
}

}  // namespace

}  // namespace dyseg::test
