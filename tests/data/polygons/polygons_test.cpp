// From a mask to polygons, and back.
#include <filesystem>

#include <nlohmann/json.hpp>
#include <opencv2/imgproc.hpp>

#include <dyseg/data/annotations/import.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/data/polygons/polygon_files.h>

#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

using nlohmann::json;

template <class Number>
GeoTag tag_of(uint32_t tag, const std::vector<Number>& values) {
  return {tag,
          static_cast<uint32_t>(values.size()),
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number)}};
}

/// North is up. `keys` alternate with their values.
MapFrame frame_of(cv::Point2d corner, double step, const std::vector<uint16_t>& keys) {
  std::vector<uint16_t> directory{1, 1, 0, static_cast<uint16_t>(keys.size() / 2)};
  for (size_t i = 0; i < keys.size(); i += 2) directory.insert(directory.end(), {keys[i], 0, 1, keys[i + 1]});
  return MapFrame::of({tag_of<double>(33550, {step, step, 0}), tag_of<double>(33922, {0, 0, 0, corner.x, corner.y, 0}),
                       tag_of(34735, directory)})
      .value_or(MapFrame{});
}

class Polygons : public testing::Test {
 protected:
  /// Returns the warnings.
  std::vector<std::string> write(const cv::Mat& ids, const PolygonOptions& options,
                                 size_t most_runs = PolygonWriter::kMostRuns) const {
    for (const char* folder : {"result", "set"}) std::filesystem::remove_all(dir / folder);
    write_image(dir / "a.png", cv::Mat::zeros(ids.size(), CV_8UC3));
    const auto layout =
        ids.channels() == 1 ? std::make_shared<const LabelLayout>() : overlapping_layout(ids.channels());
    Remarks remarks;
    const auto files = PolygonFiles::open(options, dir / "result", names, *layout);
    PolygonWriter writer(*files, {dir / "a.png", "a", ids.size(), frame}, *layout, remarks, most_runs);
    writer.add_rows(ids.rowRange(0, ids.rows / 2));
    writer.add_rows(ids.rowRange(ids.rows / 2, ids.rows));
    writer.finish();
    files->finish();
    return remarks.warnings();
  }
  cv::Mat imported() const {
    log_of([&] { import_annotations({dir / "result", dir / "set"}); });
    return read_label(dir / "set/labels/a.png");
  }
  json geojson() const { return json::parse(read_file(dir / "result/geojson/a.geojson")); }

  TempDir dir;
  std::vector<std::string> names{"_background_", "a \"quoted\" 名", "=1+1"};
  std::optional<MapFrame> frame;
};

TEST_F(Polygons, AnyMaskComesBackExactly) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    RandomStream random{RandomKey(seed)};
    const auto side = [&] { return static_cast<int>(random.integer(1, 30)); };
    // One class prevails, so that it has holes, islands in those, and corners that touch.
    cv::Mat ids = cv::min(random_pixels(side(), side(), CV_16U, static_cast<int>(random.integer(2, 7)), seed), 2);
    if (seed % 2 == 0) ids = 2 - ids;
    if (seed % 5 == 0) cv::resize(ids, ids, {}, 2, 3, cv::INTER_NEAREST);
    names[0] = seed % 4 < 2 ? "_background_" : "sky";
    for (const char* format : {"labelme", "coco"}) {
      write(ids, {format}, seed % 3 == 0 ? 40 : PolygonWriter::kMostRuns);
      EXPECT_EQ(samples_of(imported()), samples_of(ids)) << format << ", seed " << seed;
      EXPECT_EQ(read_file(dir / "set/class_names.txt"), fmt::format("{}\n{}\n{}\n", names[0], names[1], names[2]));
    }
  }
}

TEST_F(Polygons, APatchIsCutOnlyIfItMustBeAndThenAudibly) {
  cv::Mat specks = cv::Mat::zeros(200, 8, CV_16U);
  for (int y = 1; y < specks.rows; y += 2) specks.row(y) = 1;
  EXPECT_THAT(write(specks, {"coco"}, 4), testing::IsEmpty());
  specks.col(0) = 1;
  EXPECT_THAT(write(specks, {"coco"}, 100), ElementsAre(HasSubstr("cut along a row")));
}

TEST_F(Polygons, SmallPatchesAndHolesGoAndOutlinesGetFewerPoints) {
  cv::Mat clean = cv::Mat::zeros(90, 90, CV_16U);
  cv::circle(clean, {45, 45}, 40, 1, cv::FILLED);
  cv::circle(clean, {50, 45}, 10, 0, cv::FILLED);
  cv::Mat specked = clean.clone();
  specked(cv::Rect(20, 38, 2, 12)) = 2;
  specked(cv::Rect(0, 0, 3, 3)) = 1;
  for (const char* format : {"labelme", "coco"}) {
    write(specked, {format, 0, 25});
    EXPECT_EQ(samples_of(imported()), samples_of(clean)) << format;
    write(specked, {format, 0, 24});
    EXPECT_EQ(cv::countNonZero(imported() != clean), 24) << format;
    write(clean, {format, 1.5});
    EXPECT_THAT(cv::countNonZero(imported() != clean), AllOf(testing::Gt(0), testing::Lt(314)))
        << "a pixel's width all around";
  }
  write(clean, {"geojson", 1.5});
  EXPECT_LT(geojson()["features"][0]["geometry"]["coordinates"][0].size(), 35);
}

TEST_F(Polygons, GeoJsonIsOnTheMap) {
  cv::Mat ids(3, 4, CV_16U, cv::Scalar(1));
  ids.at<uint16_t>(1, 1) = 255;
  frame = frame_of({500000, 4000000}, 10, {1024, 1, 3072, 32633, 3076, 9001});
  EXPECT_THAT(write(ids, {"geojson"}), testing::IsEmpty());
  EXPECT_EQ(geojson()["crs"]["properties"]["name"], "urn:ogc:def:crs:EPSG::32633");
  ASSERT_EQ(geojson()["features"].size(), 1);
  const json feature = geojson()["features"][0];
  EXPECT_EQ(feature["properties"],
            (json{{"class_id", 1}, {"class_name", names[1]}, {"pixels", 11}, {"square_metres", 1100}}));
  EXPECT_EQ(feature["geometry"]["coordinates"], json::parse(R"([
      [[500000, 3999970], [500040, 3999970], [500040, 4000000], [500000, 4000000], [500000, 3999970]],
      [[500010, 3999990], [500020, 3999990], [500020, 3999980], [500010, 3999980], [500010, 3999990]]])"));
  frame = frame_of({0, 0}, 10, {1024, 1, 3072, 32767});
  EXPECT_THAT(write(ids, {"geojson"}), ElementsAre(HasSubstr("no EPSG code")));
}

TEST(MapFrame, KnowsPointsFeetDegreesAndWebMercator) {
  EXPECT_EQ(frame_of({100, 200}, 10, {1025, 2}).place({0, 0}), cv::Point2d(95, 205));
  EXPECT_NEAR(frame_of({}, 100, {1024, 1, 3072, 2263, 3076, 9003}).square_metres({}).value_or(0), 929.034, 1e-3);
  // At 60 degrees north, a degree is 111,412 m of latitude and 55,800 m of longitude.
  EXPECT_NEAR(frame_of({10, 60}, 1e-3, {1024, 2, 2048, 4326}).square_metres({}).value_or(0), 111.412 * 55.8, 0.1);
  EXPECT_NEAR(frame_of({0, 8399738}, 10, {1024, 1, 3072, 3857, 3076, 9001}).square_metres({}).value_or(0), 25.08, 0.01);
  EXPECT_EQ(frame_of({}, 1, {1024, 1, 3072, 32633}).square_metres({}), std::nullopt);
}

TEST_F(Polygons, OverlappingClassesEachGetTheirOwn) {
  const cv::Mat planes = cv::Mat(cv::Mat_<uint16_t>({2, 3}, {0, 1, 1, 0, 0, 1})).reshape(3, 1);
  write(planes, {"geojson"});
  ASSERT_EQ(geojson()["features"].size(), 2);
  EXPECT_EQ(geojson()["features"][0]["properties"]["pixels"], 1);
  EXPECT_EQ(geojson()["features"][1]["properties"]["pixels"], 2);
  EXPECT_THAT(input_error([&] { write(planes, {"labelme"}); }), HasSubstr("--format coco or geojson"));
  EXPECT_THAT(input_error([&] { write(planes, {"shapefile"}); }), HasSubstr("must be labelme, coco or geojson"));
}

}  // namespace
}  // namespace dyseg::test
