#include <atomic>
#include <set>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/loading/loader.h>
#include <dyseg/data/loading/prefetcher.h>

#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

using namespace std::string_literals;

class DatasetTest : public testing::Test {
 protected:
  DatasetTest() {
    std::string list;
    for (int i = 0; i < 7; ++i) {
      write_image(dir / fmt::format("images/{}.png", i), random_pixels(6, 8, CV_8UC3, 256, i));
      set_label(i, random_pixels(6, 8, CV_16U, 3, i));
      list += fmt::format("images/{0}.png labels/{0}.png\n", i);
    }
    dir.write("list.txt", list);
  }

  void set_label(int i, const cv::Mat& ids) const {
    write_label(dir / fmt::format("labels/{}.png", i), ids, class_palette(256));
  }

  std::shared_ptr<Dataset> open(const std::string& transforms = "", const std::string& more = "") const {
    return build_dataset(yaml(
        fmt::format("{{type: Dataset, dataset_root: {}, train_path: list.txt, num_classes: 3, transforms: [{}], {}}}",
                    dir.path(), transforms, more)));
  }

  TempDir dir;
};

TEST_F(DatasetTest, ListsAreReadAsPeopleSaveThem) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : "images/1.png labels/1.png\r\n"s) utf16 += {letter, '\0'};
  for (const std::string& list : {"\xef\xbb\xbfimages/1.png labels/1.png\r\n\r\n"s, "images/1.png\tlabels/1.png"s,
                                  "\n images/1.png   labels/1.png \n"s, "images/1.png, labels/1.png"s,
                                  R"("images\1.png";"labels\1.png")"s, utf16}) {
    dir.write("list.txt", list);
    const auto dataset = open();
    ASSERT_EQ(dataset->size(), 1) << list;
    EXPECT_EQ(dataset->files(0).image, dir / "images/1.png");
    EXPECT_EQ(dataset->files(0).label, dir / "labels/1.png");
  }
}

TEST_F(DatasetTest, PathsMayHoldSpacesUnlessThatIsAmbiguous) {
  for (const char* name : {"a b", "c", "b c"}) dir.write(name, "");
  dir.write("list.txt", "a b c");
  EXPECT_EQ(open()->files(0).image, dir / "a b");
  dir.write("a", "");
  EXPECT_THAT(input_error([&] { open(); }), HasSubstr("list.txt:1: the image could be"));
  dir.write("list.txt", "a b\tc");
  EXPECT_EQ(open("", R"(separator: "\t")")->files(0).image, dir / "a b");
}

TEST_F(DatasetTest, AllBadLinesAreNamedAtOnce) {
  dir.write("list.txt",
            "images/0.png labels/0.png\nimages/9.png labels/0.png\n\nimages/0.png labels/9.png\nimages/0.png\n");
  EXPECT_THAT(input_error([&] { open(); }),
              AllOf(HasSubstr("3 of 4 entries"), HasSubstr("list.txt:2: image '" + dir / "images/9.png"),
                    HasSubstr("list.txt:4: label"), HasSubstr("list.txt:5: expected an image and a label")));
  dir.write("list.txt", "\n");
  EXPECT_THAT(input_error([&] { open(); }), HasSubstr("empty"));
}

TEST_F(DatasetTest, ALabelOutOfRangeGivesTheFileAndTheValue) {
  cv::Mat ids(6, 8, CV_16U, cv::Scalar(255));
  ids.at<uint16_t>(4, 5) = 3;
  set_label(2, ids);
  EXPECT_THAT(input_error([&] { open()->load_for_training(2, RandomKey(0)); }),
              HasSubstr("labels/2.png: label 3 on 1 pixel, first at x=5, y=4"));
}

TEST_F(DatasetTest, OtherMismatchesAreExplained) {
  EXPECT_THAT(input_error([&] {
                open("{type: RandomPaddingCrop, crop_size: 9, label_padding_value: 255}", "ignore_index: 100")
                    ->load_for_training(0, RandomKey(0));
              }),
              HasSubstr("label_padding_value"));
  EXPECT_THAT(input_error([&] { open("{type: RandomHorizontalFlip}")->transforms().require_fit_for_evaluation(); }),
              HasSubstr("training only"));
  EXPECT_THAT(input_error([&] { Batches(open(), 8, RandomKey(0)); }),
              HasSubstr("batch_size is 8, but the training set has 7"));
  EXPECT_THAT(input_error([&] { Batches(open("{type: ResizeStepScaling}"), 7, RandomKey(0)).at(0); }),
              HasSubstr("Add RandomPaddingCrop"));
  set_label(0, random_pixels(8, 6, CV_16U, 3));
  EXPECT_THAT(input_error([&] { open()->load_for_training(0, RandomKey(0)); }),
              AllOf(HasSubstr("images/0.png is 8 x 6"), HasSubstr("labels/0.png is 6 x 8")));
}

TEST_F(DatasetTest, ChinesePathsInEveryEncoding) {
  for (const char* name : {"图 1.png", "标签.png"}) dir.write(name, "");
  for (const std::string& list : {"图 1.png 标签.png"s, "\xcd\xbc 1.png \xb1\xea\xc7\xa9.png"s,
                                  "\xfe\xff\x56\xfe\0 \0001\0.\0p\0n\0g\0,\x68\x07\x7b\x7e\0.\0p\0n\0g"s}) {
    dir.write("list.txt", list);
    const FilePair files = open("", list.starts_with("图") ? "" : "encoding: gbk")->files(0);
    EXPECT_EQ(files.image, dir / "图 1.png");
    EXPECT_EQ(files.label, dir / "标签.png");
  }
}

TEST_F(DatasetTest, WellKnownLayouts) {
  const auto pairs_of = [&](const std::string& type, const std::string& mode, const std::vector<std::string>& files) {
    for (const std::string& name : files) write_label(dir / name, cv::Mat_<uint16_t>({1, 2}, {0, 1}), class_palette(2));
    return build_dataset(
        yaml(fmt::format("{{type: {}, mode: {}, dataset_root: {}, transforms: []}}", type, mode, dir.path())));
  };
  const auto cities = pairs_of("Cityscapes", "val",
                               {"leftImg8bit/val/b/b_1_leftImg8bit.png", "gtFine/val/a/a_1_gtFine_labelTrainIds.png",
                                "gtFine/val/b/b_1_gtFine_labelTrainIds.png"});
  EXPECT_EQ(cities->files(0).label, dir / "gtFine/val/b/b_1_gtFine_labelTrainIds.png");
  EXPECT_EQ(cities->facts().num_classes, 19);

  for (const char* name : {"VOC2012/JPEGImages/a.jpg", "VOC2012/JPEGImages/b.jpg", "images/training/x.jpg"})
    write_image(dir / name, random_pixels(1, 2, CV_8UC3));
  dir.write("VOC2012/ImageSets/Segmentation/train.txt", "a\n");
  dir.write("VOC2012/ImageSets/Segmentation/aug.txt", "b\n");
  EXPECT_EQ(pairs_of("PascalVOC", "trainaug", {"VOC2012/SegmentationClass/a.png", "VOC2012/SegmentationClassAug/b.png"})
                ->size(),
            2);
  EXPECT_THAT(
      samples_of(pairs_of("ADE20K", "train", {"annotations/training/x.png"})->load_for_training(0, RandomKey(0)).label),
      ElementsAre(255, 0));
  dir.write("test_list.txt", "images/0.png  labels/0.png");
  EXPECT_EQ(pairs_of("OpticDiscSeg", "TEST", {})->size(), 1);
  EXPECT_THAT(input_error([&] { pairs_of("Cityscapes", "train", {}); }), HasSubstr("holds no *_leftImg8bit.png"));
}

TEST_F(DatasetTest, ClassNamesComeFromTheRootOrTheConfig) {
  dir.write("class_names.txt", "sky\r\nroad sign\r\ncar\r\n");
  EXPECT_THAT(open()->facts().class_names, ElementsAre("sky", "road sign", "car"));
  EXPECT_THAT(open("", "class_names: [a, b, c]")->facts().class_names, ElementsAre("a", "b", "c"));
  EXPECT_THAT(input_error([&] { open("", "class_names: [a]"); }), HasSubstr("1 names, but num_classes is 3"));
}

TEST_F(DatasetTest, EachEpochIsANewShuffleWithoutRepeats) {
  const Batches batches(open(), 2, RandomKey(1));
  std::vector<std::string> epochs[2];
  for (int step = 0; step < 6; ++step) {
    for (const std::string& file : batches.files_at(step)) epochs[step / 3].push_back(file);
  }
  for (const auto& epoch : epochs) EXPECT_EQ(std::set(epoch.begin(), epoch.end()).size(), 6);
  EXPECT_NE(epochs[0], epochs[1]);
}

TEST_F(DatasetTest, ABatchHoldsItsFilesPixels) {
  const Batches batches(open(), 2, RandomKey(1));
  const Batch batch = batches.at(0);
  const std::string second = batches.files_at(0)[1];
  const std::string label_file = dir / ("labels/" + second.substr(second.size() - 5));
  EXPECT_EQ(std::vector<double>(batch.images.data<uint8_t>() + 144, batch.images.data<uint8_t>() + 288),
            samples_of(read_image(second)));
  EXPECT_EQ(std::vector<double>(batch.labels.data<int32_t>() + 48, batch.labels.data<int32_t>() + 96),
            samples_of(read_label(label_file)));
}

TEST_F(DatasetTest, WorkersChangeNothing) {
  const Batches batches(
      open("{type: ResizeStepScaling}, {type: RandomPaddingCrop, crop_size: 5}, {type: RandomDistort}"), 2,
      RandomKey(1));
  for (const int workers : {0, 1, 4}) {
    Loader loader({batches}, 2, 12, workers);
    for (int step = 2; step < 12; ++step)
      EXPECT_EQ(loader.next()[0].images.to_vector<uint8_t>(), batches.at(step).images.to_vector<uint8_t>());
  }
}

TEST(Prefetcher, StaysBoundedAndThrowsInOrder) {
  std::atomic<int64_t> taken = 0;
  std::atomic<bool> ran_ahead = false;
  Prefetcher<int64_t> items(0, 1000, 2, [&](int64_t i) {
    if (i > taken + 3) ran_ahead = true;
    if (i == 50) throw Error("item 50");
    return i;
  });
  for (; taken < 50; ++taken) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    ASSERT_EQ(items.next(), taken);
  }
  EXPECT_EQ(message_of([&] { items.next(); }), "item 50");
  EXPECT_FALSE(ran_ahead);
}

}  // namespace
}  // namespace dyseg::test
