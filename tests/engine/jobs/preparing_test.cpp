// From an export's folder to lists and a config: import and init.
#include <filesystem>

#include <fmt/ranges.h>
#include <opencv2/imgproc.hpp>

#include <dyseg/data/annotations/import.h>
#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/engine/config/config.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/engine/report/html.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

namespace fs = std::filesystem;

class Preparing : public testing::Test {
 protected:
  /// Each is new, unless it names an earlier one's seed.
  void picture(const std::string& name, uint64_t seed = 0) {
    write_image(dir / name, random_pixels(4, 4, CV_8UC3, 256, seed == 0 ? ++seeds_ : seed));
  }
  void pair(const std::string& image, const std::string& mask, uint64_t seed = 0) {
    picture(image, seed);
    write_label(dir / mask, random_pixels(4, 4, CV_16U, 2), class_palette(256));
  }
  /// With one shape, over the `rows` at the top.
  void labelme(const std::string& stem, const char* label, int rows) const {
    dir.write(
        stem + ".json",
        fmt::format(
            R"({{"imagePath": "{}.png", "shapes": [{{"label": "{}", "shape_type": "rectangle", "points": [[0, 0], [3, {}]]}}]}})",
            fs::path(stem).filename().string(), label, rows - 1));
  }

  std::string import_from(const std::string& source) const {
    return log_of([&] { import_annotations({dir / source, dir / "set"}); });
  }
  std::string init(std::optional<double> threshold = {}) const {
    return log_of([&] { init_dataset({.folder = dir / "set", .threshold = threshold}); });
  }
  std::shared_ptr<Dataset> training_set(const std::string& folder = "set") const {
    return build_dataset(Config(dir / (folder + "/config.yml"))["train_dataset"]);
  }
  std::vector<std::string> images_in(const char* split) const {
    std::vector<std::string> images;
    for (const TextLine& line : read_lines(dir / fmt::format("set/{}.txt", split)))
      images.push_back(line.text.substr(0, line.text.find(' ')));
    return images;
  }
  int pixels_of(const std::string& mask, int id) const {
    return cv::countNonZero(read_label(dir / ("set/labels/" + mask)) == id);
  }

  TempDir dir;

 private:
  uint64_t seeds_ = 100;
};

TEST_F(Preparing, EqualNamesInOtherFoldersAreOtherImages) {
  for (const auto& [stem, rows] : {std::pair("first/monday/a", 1), {"first/tuesday/a", 2}, {"second/a", 3}}) {
    picture(fmt::format("{}.png", stem));
    labelme(stem, "cat", rows);
  }
  import_from("first");
  EXPECT_THAT(import_from("second"), HasSubstr("Both are kept"));
  EXPECT_EQ(pixels_of("a.png", 1), 4);
  EXPECT_EQ(pixels_of("tuesday/a.png", 1), 8);
  EXPECT_EQ(pixels_of("2/a.png", 1), 12);
  labelme("second/a", "cat", 4);
  import_from("second");
  EXPECT_EQ(pixels_of("2/a.png", 1), 16);
  EXPECT_FALSE(fs::exists(dir / "set/set_aside"));
}

TEST_F(Preparing, ACorrectedMaskStaysUntilItsAnnotationChangesAndIsThenSetAside) {
  picture("drawn/a.png");
  labelme("drawn/a", "cat", 1);
  import_from("drawn");
  write_label(dir / "set/labels/a.png", (cv::Mat::eye(4, 4, CV_16U) == 0) & 1, class_palette(256));
  dir.write("set/images/.a.png.77.partial", "what a killed import left");
  import_from("drawn");
  EXPECT_EQ(pixels_of("a.png", 1), 12);
  EXPECT_FALSE(fs::exists(dir / "set/images/.a.png.77.partial"));
  labelme("drawn/a", "cat", 2);
  EXPECT_THAT(import_from("drawn"), HasSubstr("has moved to"));
  EXPECT_EQ(pixels_of("a.png", 1), 8);
  EXPECT_EQ(pixels_of("../set_aside/1/labels/a.png", 1), 12);
}

TEST_F(Preparing, TheBackgroundIsOneClassWhateverItIsCalledAndWhereverItIsListed) {
  picture("masks/JPEGImages/a.png");
  write_image(dir / "masks/SegmentationClass/a.png", cv::Mat::zeros(4, 4, CV_8UC3));
  dir.write("masks/labelmap.txt", "Car:250,50,83::\nbackground:0,0,0::\ncat:1,2,3::\n");
  EXPECT_THAT(import_from("masks"), testing::Not(HasSubstr("Did you mean")));
  picture("video/images/frame_01.PNG");
  dir.write("video/annotations.xml", R"(<annotations><image name="frame_01" width="4" height="4">
      <box label="Car" xtl="0" ytl="0" xbr="3" ybr="3"/><box label="Background" xtl="1" ytl="1" xbr="2" ybr="2"/></image></annotations>)");
  import_from("video");
  EXPECT_EQ(read_file(dir / "set/class_names.txt"), "background\nCar\ncat\n");
  EXPECT_EQ(pixels_of("a.png", 0), 16);
  EXPECT_EQ(pixels_of("frame_01.png", 0), 8);

  dir.write("set/class_names.txt", "__ignore__\nCar\n_background_\n");
  import_from("video");
  EXPECT_EQ(read_file(dir / "set/class_names.txt"), "Car\n_background_\n");
  EXPECT_EQ(pixels_of("frame_01.png", 1), 8);
}

TEST_F(Preparing, AnEmbeddedImageComesBeforeAPathThatNamesAnother) {
  for (const char* name : {"drawn/1.png", "drawn/2.png", "elsewhere.png"}) picture(name);
  for (const auto& [json, embedded] : {std::pair("drawn/1.json", "drawn/1.png"), {"drawn/3.json", "elsewhere.png"}}) {
    const std::string url = data_url("", read_file(dir / embedded));
    dir.write(json, fmt::format(R"({{"imagePath": "2.png", "shapes": [], "imageData": "{}"}})",
                                url.substr(url.find(',') + 1)));
  }
  import_from("drawn");
  EXPECT_THAT(files_under(dir / "set/images"), ElementsAre(dir / "set/images/1.png", dir / "set/images/3.png"));
  EXPECT_TRUE(read_file(dir / "set/images/1.png") == read_file(dir / "drawn/1.png"));
  EXPECT_TRUE(read_file(dir / "set/images/3.png") == read_file(dir / "elsewhere.png"));
}

TEST_F(Preparing, CocosPanopticFormGivesClassesAndIgnoresItsVoid) {
  picture("coco/val2017/a.png");
  const cv::Mat colors = cv::Mat(cv::Mat_<uint8_t>({4, 3}, {0, 0, 0, 1, 2, 3, 7, 0, 0, 8, 0, 0})).reshape(3, 1);
  write_image(dir / "coco/annotations/panoptic_val2017/a.png", cv::repeat(colors, 4, 1));
  dir.write("coco/annotations/panoptic_val2017.json",
            R"({"annotations": [{"image_id": 5, "file_name": "a.png", "segments_info": [
      {"id": 197121, "category_id": 30}, {"id": 7, "category_id": 20}]}], "images": [{"id": 5, "file_name": "a.png"}],
      "categories": [{"id": 20, "name": "car"}, {"id": 30, "name": "sky"}]})");
  EXPECT_THAT(import_from("coco"), HasSubstr("segment 8 is not listed"));
  EXPECT_THAT(samples_of(read_label(dir / "set/labels/a.png").row(3)), ElementsAre(255, 2, 1, 255));
  EXPECT_THAT(read_file(dir / "set/splits.txt"), HasSubstr("\nval a\n"));
}

TEST_F(Preparing, AYoloExportsSplitMayBeInListsOrInFoldersOfAnyName) {
  for (const char* name : {"yolo/{}/a", "yolo/{}/b", "yolo/{}/held/c"}) {
    picture(fmt::format(fmt::runtime(name), "images") + ".png");
    dir.write(fmt::format(fmt::runtime(name), "labels") + ".txt", "0 0.5 0.5 1 1\n");
  }
  picture("yolo/images/to_predict/d.png");
  dir.write("yolo/first.txt", "./images/a.png\n");
  dir.write("yolo/second.txt", "C:\\data\\images\\b.png\n");
  dir.write("yolo/data.yaml",
            "names: [cat]\ntrain: [first.txt]\nval: second.txt\ntest: ../datasets/mine/images/held\n");
  EXPECT_THAT(import_from("yolo"), HasSubstr("nobody has annotated are left out"));
  EXPECT_THAT(read_file(dir / "set/splits.txt"), testing::EndsWith("\ntrain a\nval b\ntest c\n"));

  fs::remove(dir / "yolo/data.yaml");
  dir.write("yolo/obj.names", "cat\n");
  dir.write("yolo/obj.data", "classes = 1\ntrain = data/second.txt\nvalid = data/first.txt\n");
  import_from("yolo");
  EXPECT_THAT(read_file(dir / "set/splits.txt"), HasSubstr("\nval a\ntrain b\n"));
}

TEST_F(Preparing, AClassThatLiesUnderAnotherIsNamed) {
  picture("a.png");
  dir.write(
      "coco.json",
      R"({"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "lung"}, {"id": 2, "name": "rib"}],
      "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 4, 4]}, {"image_id": 1, "category_id": 2, "bbox": [0, 0, 4, 1]}]})");
  EXPECT_THAT(import_from("coco.json"), HasSubstr("Other classes cover 25% of 'lung', and"));
}

TEST_F(Preparing, InitPairsNothingByGuess) {
  const auto write_masks = [&](const cv::Mat& mask) {
    for (const char* name : {"a", "b"}) {
      picture(fmt::format("set/images/{}.png", name));
      write_image(dir / fmt::format("set/labels/{}.png", name), cv::repeat(mask.reshape(3, 1), 4, 1));
    }
  };
  write_masks(cv::Mat_<uint8_t>({4, 3}, {0, 0, 0, 255, 0, 0, 0, 0, 255, 0, 0, 0}));
  dir.write("set/class_names.txt", "background\nroad\ncar\n");
  EXPECT_THAT(input_error([&] { init(); }), AllOf(HasSubstr("#0000ff"), HasSubstr("labelmap.txt")));
  fs::remove(dir / "set/class_names.txt");
  dir.write("set/labelmap.txt", "background:0,0,0\nroad:255,0,0\ncar:0,0,255\n");
  init();
  EXPECT_THAT(samples_of(training_set()->read_whole(0).label.row(0)), ElementsAre(0, 1, 2, 0));

  fs::copy(dir / "set/labels/a.png", dir / "set/labels/a_mask.png");
  EXPECT_THAT(input_error([&] { init(); }), HasSubstr("are both named as masks"));
  fs::rename(dir / "set/labels/a_mask.png", dir / "set/labels/Stra\xdf.png");
  picture("set/images/Stra\xdf.png");
  EXPECT_THAT(input_error([&] { init(); }), HasSubstr("Rename the file"));
}

TEST_F(Preparing, ListsAreReadableWhateverEncodingTheClassNamesHave) {
  for (const char* name : {"叶", "片"})
    pair(fmt::format("set/images/{}.png", name), fmt::format("set/labels/{}.png", name));
  dir.write("set/class_names.txt", "a\n\xc2\xb7\n");
  log_of([&] { init_dataset({.folder = dir / "set", .encoding = "gbk"}); });
  EXPECT_THAT(training_set()->facts().class_names, ElementsAre("a", "路"));
}

TEST_F(Preparing, LabelmesListAndEmbeddedImageAreUsed) {
  dir.write("labels.txt", "__ignore__\n_background_\ndog\ncat\n");
  // A PNG of two pixels.
  dir.write("drawn/a.json",
            R"({"imagePath": "C:\\gone\\a.png", "shapes": [{"label": "cat", "shape_type": "point", "points": [[0, 0]]}],
      "imageData": "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABAQAAAADcWUInAAAACklEQVR4nGNwAAAAQgBBKTf07wAAAABJRU5ErkJggg=="})");
  import_from("drawn");
  EXPECT_EQ(read_file(dir / "set/class_names.txt"), "_background_\ndog\ncat\n");
  EXPECT_THAT(samples_of(read_image(dir / "set/images/a.png", {1})), ElementsAre(0, 255));
  EXPECT_EQ(pixels_of("a.png", 2), 2);
}

TEST_F(Preparing, AYoloExportKeepsItsNamesAndItsSplit) {
  dir.write("yolo/data.yaml", "train: ../train/images\nnames: {0: dog, 1: cat}\n");
  for (const char* stem : {"train/{}/a", "train/{}/b", "valid/{}/c", "test/{}/d"}) {
    picture(fmt::format("yolo/{}.png", fmt::format(fmt::runtime(stem), "images")));
    dir.write(fmt::format("yolo/{}.txt", fmt::format(fmt::runtime(stem), "labels")), "1 0 0 0.5 0 0.5 0.5 0 0.5\n");
  }
  import_from("yolo");
  init();
  EXPECT_EQ(pixels_of("d.png", 2), 9);
  EXPECT_THAT(images_in("train"), ElementsAre("images/a.png", "images/b.png"));
  EXPECT_THAT(images_in("val"), ElementsAre("images/c.png"));
  EXPECT_THAT(images_in("test"), ElementsAre("images/d.png"));
  EXPECT_THAT(training_set()->facts().class_names, ElementsAre("_background_", "dog", "cat"));
}

TEST_F(Preparing, CvatsMasksGetTheIdsOfTheirLabelmapByEitherWay) {
  const cv::Mat colors = cv::Mat(cv::Mat_<uint8_t>({4, 3}, {0, 0, 0, 250, 0, 0, 1, 2, 3, 224, 224, 192})).reshape(3, 1);
  for (const char* name : {"a", "b", "c"}) {
    picture(fmt::format("cvat/JPEGImages/{}.png", name));
    write_image(dir / fmt::format("cvat/SegmentationClass/{}.png", name), cv::repeat(colors, 4, 1));
  }
  dir.write("cvat/labelmap.txt", "background:0,0,0::\nzebra:250,0,0::\nunused:9,9,200::\nant:1,2,3::\n");
  dir.write("cvat/ImageSets/Segmentation/val.txt", "b\n");
  const auto expect_ids = [&] {
    init();
    EXPECT_THAT(samples_of(training_set()->read_whole(0).label.row(0)), ElementsAre(0, 1, 3, 255));
    EXPECT_THAT(training_set()->facts().class_names, ElementsAre("background", "zebra", "unused", "ant"));
    EXPECT_THAT(images_in("val"), ElementsAre(HasSubstr("b.png")));
  };
  import_from("cvat");
  expect_ids();
  fs::remove_all(dir / "set");
  fs::rename(dir / "cvat", dir / "set");
  expect_ids();
}

TEST_F(Preparing, TheTestPartAndItsCopiesAreNeverTrainedOn) {
  for (const char* name : {"a", "b", "c"})
    pair(fmt::format("set/train/{}.jpg", name), fmt::format("set/train/{}_mask.png", name));
  pair("set/train/copy.png", "set/train/copy_mask.png", 7);
  pair("set/test/d.bmp", "set/test/d_mask.png", 7);
  dir.write("set/train/_classes.csv", "Pixel Value, Class\n0, background\n1, crack\n");
  EXPECT_THAT(init(), HasSubstr("moved to test"));
  EXPECT_THAT(images_in("test"), ElementsAre("test/d.bmp", "train/copy.png"));
  EXPECT_EQ(images_in("train").size(), 2);
  EXPECT_THAT(training_set()->facts().class_names, ElementsAre("background", "crack"));
}

TEST_F(Preparing, CopiesStayOnOneSideAtAnySeed) {
  for (int i = 0; i < 12; ++i)
    pair(fmt::format("set/images/{}_{}.png", i / 3, i), fmt::format("set/labels/{}_{}.png", i / 3, i), 1 + i / 3);
  for (int seed = 0; seed < 10; ++seed) {
    log_of([&] { init_dataset({.folder = dir / "set", .seed = seed}); });
    const std::vector<std::string> val = images_in("val");
    EXPECT_THAT(val, AllOf(testing::SizeIs(3), testing::Each(testing::StartsWith(val.at(0).substr(0, 9)))));
  }
}

TEST_F(Preparing, ACopiedFolderUsesItsOwnFiles) {
  for (const char* name : {"a", "b"})
    pair(fmt::format("set/images/{}.png", name), fmt::format("set/labels/{}.png", name));
  init();
  fs::copy(dir / "set", dir / "copy", fs::copy_options::recursive);
  EXPECT_THAT(training_set("copy")->files(0).label, testing::StartsWith(dir / "copy/"));
}

TEST_F(Preparing, SmoothedMasksNeedAThresholdAndAlphaIsFound) {
  cv::Mat smooth = cv::Mat::zeros(64, 64, CV_8U);
  cv::circle(smooth, {30, 30}, 20, 255, cv::FILLED, cv::LINE_AA);
  const auto write_masks = [&](const cv::Mat& mask) {
    for (int i = 0; i < 2; ++i) {
      write_image(dir / fmt::format("set/images/{}.png", i), random_pixels(64, 64, CV_8UC3, 256, i));
      fs::create_directories(dir / "set/masks");
      write_png_as(dir / fmt::format("set/masks/{}.png", i), mask, {});
    }
  };
  write_masks(smooth);
  EXPECT_THAT(input_error([&] { init(); }), HasSubstr("--threshold 128"));
  init(128);
  EXPECT_EQ(samples_of(training_set()->read_whole(0).label), samples_of((smooth >= 128) / 255));

  fs::remove_all(dir / "set");
  cv::Mat in_alpha;
  cv::merge(std::vector<cv::Mat>{cv::Mat::zeros(64, 64, CV_8U), smooth}, in_alpha);
  write_masks(in_alpha);
  EXPECT_THAT(init(), HasSubstr("lie in their alpha"));
  EXPECT_EQ(samples_of(training_set()->read_whole(0).label), samples_of((smooth >= 128) / 255));
}

}  // namespace
}  // namespace dyseg::test
