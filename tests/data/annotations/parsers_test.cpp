// From each tool's text to pixels.
#include <sstream>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <opencv2/imgproc.hpp>

#include <dyseg/data/annotations/painting.h>

#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

using nlohmann::json;
using testing::IsEmpty;

/// Of the first image. Labels are a, b and so on, for 1, 2 and so on.
struct Painted {
  Painted(AnnotationFile file, cv::Size size, bool smallest_on_top = false) {
    const auto id_of = [](const std::string& label) {
      return static_cast<uint16_t>(label == "__ignore__" ? 255 : label == "_background_" ? 0 : label[0] - 'a' + 1);
    };
    ids = Painter(id_of, smallest_on_top).paint(file.annotations.at(0), size, file);
    warnings = file.remarks.warnings();
  }

  cv::Mat ids;
  std::vector<std::string> warnings;
};

AnnotationFile from_json(const std::string& text, const std::string& source) {
  std::stringbuf stream(text);
  return parse_annotations(stream, source);
}

AnnotationFile labelme(const std::string& type, const json& points) {
  const json shape{{"label", "a"}, {"shape_type", type}, {"points", points}};
  return from_json(json{{"imagePath", "a.png"}, {"shapes", json::array({shape})}}.dump(), "a.json");
}

/// A row of digits for each row of pixels, with # for ignored ones.
std::vector<std::string> picture_of(const AnnotationFile& file, cv::Size size) {
  const cv::Mat_<uint16_t> ids = Painted(file, size).ids;
  std::vector<std::string> rows(size.height);
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) rows[y] += ids(y, x) == 255 ? '#' : static_cast<char>('0' + ids(y, x));
  }
  return rows;
}

AnnotationFile coco(cv::Size size, std::vector<json> entries) {
  for (json& entry : entries) {
    entry["image_id"] = 1;
    entry.emplace("category_id", 1);
  }
  json root = json::parse(R"({"categories": [{"id": 0, "name": "project", "supercategory": "none"},
      {"id": 1, "name": "a", "supercategory": "project"}, {"id": 2, "name": "b", "supercategory": "project"}]})");
  root["images"] = {{{"id", 1}, {"file_name", "a.png"}, {"width", size.width}, {"height", size.height}}};
  root["annotations"] = entries;
  return from_json(root.dump(), "coco.json");
}

AnnotationFile label_studio(cv::Size size, const json& value) {
  const json result{{"original_width", size.width}, {"original_height", size.height}, {"value", value}};
  json task = json::parse(R"({"data": {"image": "/data/local-files/?d=my%20set/a.png"}, "annotations": [{}]})");
  task["annotations"][0]["result"] = json::array({result});
  return from_json(json::array({task}).dump(), "tasks.json");
}

AnnotationFile cvat(cv::Size size, const std::string& shapes) {
  return parse_cvat(
      fmt::format(
          R"(<?xml version="1.0"?><annotations><image name="a.png" width="{}" height="{}">{}</image></annotations>)",
          size.width, size.height, shapes),
      "annotations.xml");
}

AnnotationFile yolo(const std::string& text) { return parse_yolo(lines_of(text), {"a", "b"}, "a.txt"); }

std::vector<double> filled(cv::Size size, cv::Rect box) {
  cv::Mat ids = cv::Mat::zeros(size, CV_8U);
  ids(box) = 1;
  return samples_of(ids);
}

std::vector<int> runs_along_rows(const cv::Mat& mask) {
  std::vector<int> runs{0};
  for (const double value : samples_of(mask)) {
    if ((value != 0) != (runs.size() % 2 == 0)) runs.push_back(0);
    ++runs.back();
  }
  return runs;
}

/// Label Studio's bytes for a mask, in stretches of either kind.
std::vector<int> brush_of(const cv::Mat& mask) {
  std::vector<int> bytes;
  int used = 0;
  const auto put = [&](int value, int bits) {
    for (; bits > 0; ++used) {
      if (used % 8 == 0) bytes.push_back(0);
      bytes.back() |= (value >> --bits & 1) << (7 - used % 8);
    }
  };
  put(4 * mask.rows * mask.cols, 32);
  put(7, 5);
  for (const int width : {3, 4, 8, 16}) put(width - 1, 4);
  const std::vector<int> runs = runs_along_rows(mask);
  for (size_t i = 0; i < runs.size(); ++i) {
    if (runs[i] == 0) continue;
    put(runs[i] == 1 ? 0 : 1, 1);
    put(3, 2);
    put(4 * runs[i] - 1, 16);
    for (int n = 0; n < (runs[i] == 1 ? 4 : 1); ++n) put(i % 2 == 1 ? 255 : 0, 8);
  }
  return bytes;
}

TEST(Annotations, AnyRectangleCoversTheSamePixelsInEveryFormat) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    RandomStream random{RandomKey(seed)};
    const auto from = [&](int low, int high) { return static_cast<int>(random.integer(low, high)); };
    const cv::Size size{from(2, 50), from(2, 50)};
    const cv::Point corner{from(0, size.width - 1), from(0, size.height - 1)};
    const cv::Rect box(corner, cv::Point{from(corner.x + 1, size.width), from(corner.y + 1, size.height)});
    const auto [left, top, right, bottom] = std::array{box.x, box.y, box.br().x, box.br().y};
    const auto [x, y, width, height] = std::array{1.0 * left / size.width, 1.0 * top / size.height,
                                                  1.0 * box.width / size.width, 1.0 * box.height / size.height};
    const std::vector<AnnotationFile> files{
        coco(size, {{{"segmentation", {{left, top, right, top, right, bottom, left, bottom}}}}}),
        coco(size, {{{"segmentation", json::array()}, {"bbox", {std::to_string(left), top, box.width, box.height}}}}),
        cvat(size,
             fmt::format(R"(<polygon label="a" points="{0},{1};{2},{1};{2},{3};{0},{3}"/>)", left, top, right, bottom)),
        cvat(size, fmt::format(R"(<box label="a" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>)", left, top, right, bottom)),
        label_studio(size, {{"rectanglelabels", {"a"}},
                            {"x", 100 * x},
                            {"y", 100 * y},
                            {"width", 100 * width},
                            {"height", 100 * height}}),
        labelme("rectangle", {{right - 0.1, top + 0.9}, {left + 0.5, bottom - 0.5}}),
        yolo(fmt::format("0 {0} {1} {2} {1} {2} {3} {0} {3}", (left + 0.5) / size.width, (top + 0.5) / size.height,
                         (right - 0.5) / size.width, (bottom - 0.5) / size.height)),
        yolo(fmt::format("0\t{}\t{}\t{}\t{}", x + width / 2, y + height / 2, width, height))};
    for (size_t i = 0; i < files.size(); ++i)
      EXPECT_EQ(samples_of(Painted(files[i], size).ids), filled(size, box)) << "seed " << seed << ", form " << i;
  }
}

TEST(Annotations, AnyMaskComesBackFromEveryFormatsRuns) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const cv::Mat mask = random_pixels(static_cast<int>(1 + seed % 7), static_cast<int>(1 + seed % 11), CV_8U, 2, seed);
    const std::vector<AnnotationFile> files{
        coco(mask.size(),
             {{{"segmentation", {{"counts", runs_along_rows(mask.t())}, {"size", {mask.rows, mask.cols}}}}}}),
        cvat(mask.size(), fmt::format(R"(<mask label="a" rle="{}" left="0" top="0" width="{}" height="{}"/>)",
                                      fmt::join(runs_along_rows(mask), ", "), mask.cols, mask.rows)),
        label_studio(mask.size(), {{"brushlabels", {"a"}}, {"rle", brush_of(mask)}})};
    for (size_t i = 0; i < files.size(); ++i)
      EXPECT_EQ(samples_of(Painted(files[i], mask.size()).ids), samples_of(mask)) << "seed " << seed << ", form " << i;
  }
}

TEST(Annotations, CocosBadEntriesAreNamedAndIgnoredAndTheOthersAreDrawn) {
  const cv::Size size(4, 4);
  const AnnotationFile file = coco(size, {{{"id", 77}, {"segmentation", {{3, 0, 3, 1}}}},
                                          {{"category_id", 9}, {"bbox", {0, 0, 2, 1}}},
                                          {{"segmentation", {{"counts", {3, 99}}}}, {"bbox", {1, 3, 1.5, 0.5}}},
                                          {{"segmentation", {{"counts", {1, 1, 2}}, {"size", {2, 2}}}}}});
  EXPECT_THAT(file.labels, ElementsAre("a", "b"));
  EXPECT_THAT(picture_of(file, size), ElementsAre("##0#", "000#", "1100", "11#0"));
  EXPECT_THAT(Painted(file, size).warnings,
              ElementsAre(HasSubstr("Boxes"), HasSubstr("stretched"),
                          AllOf(HasSubstr("annotation 1, id 77"), HasSubstr("category 9"), HasSubstr("does not fit"))));
}

TEST(Annotations, AShapeThatCannotBeUsedIsNeverBackground) {
  const cv::Size size(4, 2);
  for (const AnnotationFile& file :
       {labelme("spline", {{1, 0}, {2.9, 0}}), labelme("polygon", {{1, 0}, {2, 0}}),
        cvat(size, R"(<cuboid label="a" xtl1="1" ytl1="0" xbr2="2" ybr2="0"/>)"),
        cvat(size, R"(<polygon label="" points="1,0;3,0;3,1;1,1"/>)"), yolo("7 0.5 0.25 0.5 0.5"),
        yolo("0 0.3 0.1 0.7 0.1 0.7 0.4 0.95"),
        label_studio(size, {{"rectanglelabels", {"a", "b"}}, {"x", 25}, {"y", 0}, {"width", 50}, {"height", 50}})})
    EXPECT_THAT(picture_of(file, size), ElementsAre("0##0", "0000")) << file.remarks.warnings().at(0);

  const json whole{{"bbox", {0, 0, 1, 2}}};
  for (const AnnotationFile& file :
       {coco(size, {whole, {{"segmentation", {{"counts", "\x7f"}}}}}), yolo("0 12 14 30 30\n0 0.125 0.5 0.25 1"),
        coco(size, {{{"segmentation", {{"counts", {1, 1}}, {"size", {9, 1}}}}}, whole}),
        cvat(size, R"(<box label="a" xtl="0" ytl="0" xbr="1" ybr="2"/><polygon label="a" points="1,0;x"/>)")})
    EXPECT_THAT(picture_of(file, size), ElementsAre("1###", "1###"));
}

TEST(Annotations, EachToolHasItsOwnRuleForThinShapes) {
  EXPECT_THAT(picture_of(labelme("polygon", {{1.6, 0.6}, {2.9, 0.6}, {2.9, 1.7}, {1.6, 1.7}}), {4, 3}),
              ElementsAre("0110", "0110", "0000"));
  EXPECT_THAT(picture_of(yolo("0 0.25 0.5 0.75 0.5 0.75 0.5"), {4, 2}), ElementsAre("0000", "0111"));
  EXPECT_THAT(picture_of(coco({4, 2}, {{{"segmentation", {{1, 1, 3, 1, 3, 1.2}}}}}), {4, 2}),
              ElementsAre("0000", "0000"));
  EXPECT_THAT(picture_of(labelme("circle", {{2, 2}, {4, 2}}), {5, 5}),
              ElementsAre("01110", "11111", "11111", "11111", "01110"));
  EXPECT_EQ(samples_of(Painted(labelme("line", {{3, 9}, {8, 9}}), {20, 20}).ids), filled({20, 20}, {3, 5, 6, 10}));
}

TEST(Annotations, ALabelStudioRegionLandsOnTheImageThatItNames) {
  const auto task = [](const json& data, const json& keys) {
    json result{{"original_width", 2}, {"original_height", 1}};
    result["value"] = {{"rectanglelabels", {"a"}}, {"x", 0}, {"y", 0}, {"width", 50}, {"height", 100}};
    result.update(keys);
    const json done{{"result", json::array({result})}};
    return from_json(json{{"data", data}, {"annotations", json::array({done})}}.dump(), "tasks.json");
  };
  const json two{{"depth", "d.png"}, {"rgb", "c.png"}};
  EXPECT_THAT(task(two, {{"to_name", "rgb"}}).annotations, ElementsAre(testing::Field(&Annotation::image, "c.png")));
  EXPECT_THAT(task(two, {{"to_name", "left"}}).failures, ElementsAre(HasSubstr("'left', which is no key")));
  const AnnotationFile pages = task({{"pages", {"1.png", "2.png"}}}, {{"to_name", "image"}, {"item_index", 1}});
  ASSERT_EQ(pages.annotations.size(), 2);
  EXPECT_EQ(pages.annotations[0].regions.size(), 0);
  EXPECT_EQ(pages.annotations[1].regions.size(), 1);
}

TEST(Annotations, BrushStrokesAreBytes) {
  for (const double wrong : {256.0, -1.0, 0.5, 1e99}) {
    EXPECT_THAT(label_studio({2, 2}, {{"brushlabels", {"a"}}, {"rle", {0, 0, 0, 16, wrong}}}).remarks.warnings(),
                ElementsAre(HasSubstr("which is no byte")));
  }
}

TEST(Annotations, ACoveredShapeIsNamedOrLaidOnTop) {
  EXPECT_THAT(picture_of(yolo("0 0 0 0.4 0 0.4 1 0 1\n1 0 0 1 0 1 1 0 1"), {2, 1}), ElementsAre("12"));
  const AnnotationFile file = coco({2, 1}, {{{"segmentation", {{0, 0, 1, 0, 1, 1, 0, 1}}}},
                                            {{"category_id", 2}, {"segmentation", {{0, 0, 2, 0, 2, 1, 0, 1}}}}});
  EXPECT_THAT(Painted(file, {2, 1}).warnings, ElementsAre(AllOf(HasSubstr("wholly covered"), HasSubstr("'a'"))));
  const Painted reordered(file, {2, 1}, true);
  EXPECT_THAT(samples_of(reordered.ids), ElementsAre(1, 2));
  EXPECT_THAT(reordered.warnings, IsEmpty());
}

TEST(Annotations, TurnedShapesTurnAboutEachToolsPivot) {
  const cv::Size size(10, 10);
  EXPECT_EQ(
      samples_of(Painted(cvat(size, R"(<box label="a" xtl="2" ytl="4" xbr="8" ybr="6" rotation="90"/>)"), size).ids),
      filled(size, {4, 2, 2, 6}));
  EXPECT_EQ(samples_of(Painted(coco(size, {{{"bbox", {2, 4, 6, 2}}, {"attributes", {{"rotation", 90}}}}}), size).ids),
            filled(size, {4, 2, 2, 6}));
  const cv::Mat_<uint16_t> slanted =
      Painted(coco(size, {{{"bbox", {0, 4, 10, 2}}, {"attributes", {{"rotation", 45}}}}}), size).ids;
  EXPECT_TRUE(slanted(7, 7) == 1 && slanted(2, 7) == 0) << "clockwise";
  const json turned{{"rectanglelabels", {"a"}}, {"x", 50}, {"y", 10}, {"width", 60}, {"height", 20}, {"rotation", 90}};
  EXPECT_EQ(samples_of(Painted(label_studio(size, turned), size).ids), filled(size, {3, 1, 2, 6}));
  EXPECT_EQ(cv::countNonZero(Painted(labelme("oriented_rectangle", {{5, 2}, {7, 4}, {5, 6}, {3, 4}}), size).ids), 13);
  const Painted ellipse(cvat({100, 100}, R"(<ellipse label="a" cx="50" cy="50" rx="40" ry="10" rotation="90"/>)"),
                        {100, 100});
  cv::Mat as_in_cvat = cv::Mat::zeros(100, 100, CV_8U);
  cv::ellipse(as_in_cvat, {50, 50}, {40, 10}, 90, 0, 360, 1, cv::FILLED);
  EXPECT_EQ(samples_of(ellipse.ids), samples_of(as_in_cvat));
  EXPECT_EQ(ellipse.ids.at<uint16_t>(85, 50), 1);
}

TEST(Annotations, CvatsOrderIsByDepthAndLabelStudiosPathIsDecoded) {
  const Painted layers(cvat({2, 1}, R"(<box label="a" xtl="0" ytl="0" xbr="1" ybr="1" z_order="1"/>
                                       <box label="b" xtl="0" ytl="0" xbr="2" ybr="1" z_order="0"/><tag label="c"/>)"),
                       {2, 1});
  EXPECT_THAT(samples_of(layers.ids), ElementsAre(1, 2));
  EXPECT_EQ(label_studio({2, 1}, json::object()).annotations.at(0).image, "my set/a.png");
}

TEST(Annotations, WhatCannotBeReadSaysWhy) {
  EXPECT_THAT(yolo("5 0.5 0.5 1 1\n0 10 10 30 30\n0 0.5 0.5 x").remarks.warnings(),
              ElementsAre(AllOf(HasSubstr("a.txt:2 (its coordinates are not fractions"), HasSubstr("a.txt:3")),
                          HasSubstr("a.txt:1 (5 is none")));
  EXPECT_THAT(input_error([] { parse_cvat("<annotations><track/></annotations>", "a"); }),
              HasSubstr("CVAT for images"));
  EXPECT_THAT(input_error([] { parse_cvat("<annotations><image", "a"); }), HasSubstr("not valid XML"));
  EXPECT_THAT(input_error([] { from_json(R"([{"annotation_id": 1}])", "a"); }), HasSubstr("JSON-MIN"));
  EXPECT_THAT(input_error([] { from_json(std::string(99, '['), "a"); }), HasSubstr("deeper than 32"));
}

}  // namespace
}  // namespace dyseg::test
