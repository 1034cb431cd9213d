// Satellite scenes, and what a GIS keeps them in.
#include <filesystem>

#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/framework/support/text.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

class Scenes : public ProgramTest {
 protected:
  Scenes() { std::filesystem::create_directories(dir / "set/images"); }
  /// plain.tif, and in `name` the same with pixels of 2 m in UTM zone 33.
  void write_placed(const std::string& name) const {
    write_tiff_as(dir / "plain.tif", random_pixels(100, 200, CV_8UC3), {});
    shell("gdal_translate -q -a_srs EPSG:32633 -a_ullr 500000 4000200 500400 4000000 plain.tif " + name);
  }
  static std::string feature(const std::string& kind, const char* type, const std::string& coordinates) {
    return fmt::format(
        R"({{"type": "Feature", "properties": {{"Class": "{}"}}, "geometry": {{"type": "{}", "coordinates": {}}}}})",
        kind, type, coordinates);
  }
  void write_features(const std::vector<std::string>& features) const {
    dir.write("utm.geojson", fmt::format(R"({{"type": "FeatureCollection", "features": [{}], )"
                                         R"("crs": {{"type": "name", "properties": {{"name": "EPSG:32633"}}}}}})",
                                         join(features)));
  }
};

TEST_F(Scenes, OneIsCutIntoBlocksAndTrainsInLessMemoryThanItHas) {
  constexpr int kSide = 4608;
  // Another process enlarges them, as this one's peak would count as the program's.
  write_tiff_as(dir / "image.tif", random_pixels(64, 1024, CV_16UC3, 4000), {});
  write_tiff_as(dir / "mask.tif", random_pixels(64, 1024, CV_8U, 2), {});
  const std::string enlarge = fmt::format("gdal_translate -q -outsize {0} {0} -co TILED=YES ", kSide);
  shell("mkdir set/masks && " + enlarge + "image.tif set/images/scene.tif && " + enlarge +
        "mask.tif set/masks/scene.tif");
  succeed("init set");
  const auto windows = [&](const char* list) {
    std::vector<Box> boxes;
    for (const FilePair& pair : read_list_file(dir / "set" + list, dir / "set", Labels::Required).pairs)
      boxes.push_back(FilePart::parse(pair.image).window_in(kSide));
    return boxes;
  };
  double held = 0;
  for (const Box& val : windows("/val.txt")) {
    held += static_cast<double>(val.size().area()) / kSide / kSide;
    for (const Box& train : windows("/train.txt"))
      EXPECT_TRUE((Box{val.top - 64, val.left - 64, val.height + 128, val.width + 128} & train).empty());
  }
  EXPECT_NEAR(held, 0.18, 0.03);
  const Outcome training =
      run("train --config set/config.yml --device cpu --iters 4 --memory_limit 120MiB --opts do_eval=false "
          "model.base_channels=4");
  EXPECT_EQ(training.status, 0) << training.output;
  EXPECT_LE(training.peak_mib, number_after("Planned peak memory of training: ", training.output));
}

TEST_F(Scenes, ShapesInAnotherProjectionAreItsLabels) {
  write_placed("set/images/scene.tif");
  const auto strip = [](const char* kind, int south, int north) {
    return feature(
        kind, "Polygon",
        fmt::format("[[[499990, {0}], [500410, {0}], [500410, {1}], [499990, {1}], [499990, {0}]]]", south, north));
  };
  write_features({strip("water", 4'000'020, 4'000'080), strip("road", 4'000'060, 4'000'100)});
  for (const char* name : {"a.gpkg", "a.shp", "set/shapes.geojson"}) {
    shell(fmt::format("ogr2ogr -t_srs EPSG:4326 {} utm.geojson", name));
    const LabelCoding coding{.shapes = {"class", {"background", "road", "water"}}};
    const cv::Mat ids = LabelReader(dir / name, coding, dir / "set/images/scene.tif").next(100);
    cv::Mat expected = cv::Mat::zeros(100, 200, CV_16U);
    expected.rowRange(60, 90) = 2;
    expected.rowRange(50, 70) = 1;
    EXPECT_EQ(cv::norm(ids, expected), 0) << name;
  }
  succeed("init set");
  EXPECT_THAT(read_file(dir / "set/config.yml"), HasSubstr(R"(["background", "road", "water"])"));
  EXPECT_THAT(train_on_set("--iters 2"), HasSubstr("water"));
  const Outcome without = run("check --config set/config.yml", "DYSEG_GDAL=nowhere");
  EXPECT_EQ(without.status, 2);
  EXPECT_THAT(without.output, AllOf(HasSubstr("shapes.geojson"), HasSubstr("gdal-bin")));
}

TEST_F(Scenes, BurntLabelsAreThoseOfGdalRasterize) {
  // It is burnt in two bands of rows.
  shell(
      "gdal_create -q -outsize 2000 1500 -ot UInt16 -a_srs EPSG:32633 -a_ullr 500000 4003000 504000 4000000 blank.tif");
  RandomStream random(RandomKey(9));
  std::vector<std::string> features;
  for (int i = 0; i < 400; ++i) {
    const cv::Point2d middle(random.uniform(499'800, 504'200), random.uniform(3'999'800, 4'003'200));
    const double reach = std::pow(10, random.uniform(0, 2.7));
    std::vector<std::string> corners(6);
    for (std::string& corner : corners)
      corner =
          fmt::format("[{}, {}]", middle.x + random.uniform(-reach, reach), middle.y + random.uniform(-reach, reach));
    const std::string line = fmt::format("[{}, {}]", join(corners), corners[0]);
    features.push_back(feature(std::to_string(1 + i % 7), i % 10 == 0 ? "LineString" : "Polygon",
                               i % 10 == 0 ? line : "[" + line + "]"));
  }
  write_features(features);
  for (const auto& [name, system] :
       {std::pair("a.shp", 32633), {"a.geojson", 4326}, {"a.gpkg", 3857}, {"b.shp", 32634}}) {
    shell(
        fmt::format("ogr2ogr -t_srs EPSG:{0} {2} {1} utm.geojson && cp blank.tif burnt.tif && gdal_rasterize -q -a "
                    "Class {1} burnt.tif",
                    system, name, std::string_view(name).ends_with("shp") ? "-where \"OGR_GEOMETRY='POLYGON'\"" : ""));
    const LabelCoding coding{.shapes = {"class"}};
    const cv::Mat ids = LabelReader(dir / name, coding, dir / "blank.tif").next(1500);
    EXPECT_GT(cv::countNonZero(ids), 300'000);
    EXPECT_EQ(cv::countNonZero(ids != read_label(dir / "burnt.tif")), 0) << name;
  }
}

TEST_F(Scenes, Jpeg2000AndVrtGiveTheTiffsResultInItsPlace) {
  write_placed("a.tif");
  shell("gdal_translate -q -co REVERSIBLE=YES -co QUALITY=100 a.tif b.jp2 && gdalbuildvrt -q c.vrt a.tif");
  const std::string infer = "infer --model_path " + source_path("tests/fixtures/format_1/checkpoint");
  succeed(infer + " a.tif b.jp2 c.vrt --save_logits");
  const std::string masks = dir / "output/result/pseudo_color_prediction/";
  for (const std::string name : {"a", "b", "c"}) {
    EXPECT_TRUE(same_bytes("output/result/logits/a.npy", "output/result/logits/" + name + ".npy"));
    const MapFrame frame = MapFrame::of(RasterReader(masks + name + ".tif").georeference()).value_or(MapFrame{});
    EXPECT_EQ(frame.place({10, 100}), cv::Point2d(500020, 4000000));
  }
  std::filesystem::remove(dir / "a.tif");
  EXPECT_THAT(expect_exit(2, infer + " c.vrt"), AllOf(HasSubstr("c.vrt"), HasSubstr("a.tif")));
}

TEST_F(Scenes, PairsInAAndBShowChange) {
  for (int i = 0; i < 6; ++i) {
    cv::Mat label = cv::Mat::zeros(32, 32, CV_16U);
    label(cv::Rect(3 * i, 4, 12, 12)) = 1;
    cv::Mat pixels = random_pixels(32, 32, CV_8UC3, 100, i);
    write_image(dir / fmt::format("set/A/{}.png", i), pixels);
    write_image(dir / fmt::format("set/B/{}.png", i), pixels.setTo(cv::Scalar::all(250), label == 1));
    write_label(dir / fmt::format("set/label/{}.png", i), label, class_palette(2));
  }
  std::filesystem::remove(dir / "set/images");
  succeed("init set");
  train_on_set("--iters 40 --batch_size 4");
  succeed("infer set/B/2.png");
  EXPECT_LT(cv::norm(read_label(dir / "output/result/pseudo_color_prediction/2.png"),
                     read_label(dir / "set/label/2.png"), cv::NORM_L1),
            50);
  std::filesystem::remove(dir / "set/B/3.png");
  EXPECT_THAT(expect_exit(2, "infer set/A/3.png"), HasSubstr("B/3.png"));
}

}  // namespace
}  // namespace dyseg::test
