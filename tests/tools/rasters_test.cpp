// Satellite and microscope images, from init to a mask.
#include <filesystem>
#include <numeric>

#include <nlohmann/json.hpp>

#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/weights/weight_files.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

using nlohmann::json;
using testing::Not;

class RasterJobs : public ProgramTest {
 protected:
  /// Writes each scene again, as a TIFF under its old name.
  void recode_scenes(const std::function<cv::Mat(const cv::Mat&)>& recode, const TiffForm& form = {}) const {
    for (const auto& entry : std::filesystem::directory_iterator(dir / "scenes/images"))
      write_tiff_as(entry.path(), recode(read_image(entry.path())), form);
  }
  static cv::Mat converted(const cv::Mat& rgb, int depth, double gain, double offset) {
    cv::Mat values;
    rgb.convertTo(values, depth, gain, offset);
    return values;
  }
  /// Writes the file again as a GeoTIFF with pixels of half a metre. `keys` are pairs of a key and its value.
  void place(const std::string& name, double east, const std::vector<uint16_t>& keys) const {
    const auto tag = []<class Number>(uint32_t number, const std::vector<Number>& values) {
      return GeoTag{number,
                    static_cast<uint32_t>(values.size()),
                    {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number)}};
    };
    std::vector<uint16_t> directory{1, 1, 0, static_cast<uint16_t>(keys.size() / 2)};
    for (size_t i = 0; i < keys.size(); i += 2) directory.insert(directory.end(), {keys[i], 0, 1, keys[i + 1]});
    const cv::Mat pixels = name.find("labels") == std::string::npos ? read_image(dir / name) : read_label(dir / name);
    RasterWriter file(dir / "placed.tif",
                      {pixels.size(),
                       pixels.type(),
                       {},
                       {tag(33550, std::vector{0.5, 0.5, 0.0}), tag(33922, std::vector{0.0, 0.0, 0.0, east, 5e6, 0.0}),
                        tag(34735, directory)}});
    file.write(pixels);
    file.finish();
    std::filesystem::rename(dir / "placed.tif", dir / name);
  }
  json read_json(const std::string& name) const { return json::parse(read_file(dir / name)); }
};

TEST_F(RasterJobs, TenBitsWithTheirRangeGiveWhatEightBitsGive) {
  const std::string infer = "infer scenes/images/val_000.png --save_logits --model_path ";
  const std::string train =
      "train --config job.yml --iters 2 --opts 'train_dataset.transforms=[{type: RandomPaddingCrop, crop_size: 64}, "
      "{type: Normalize}]'";
  succeed(train + " --save_dir eight");
  succeed(infer + "eight --save_dir eight");
  recode_scenes([](const cv::Mat& rgb) { return converted(rgb, CV_16U, 4, 0); });
  EXPECT_THAT(succeed("check --config job.yml"), HasSubstr("of the range of 16 bits"));
  EXPECT_THAT(succeed(infer + "eight"), HasSubstr("of the range of 16 bits"));
  EXPECT_THAT(
      succeed(train + " 'train_dataset.value_range=[0, 1020]' 'val_dataset.value_range=[0, 1020]' --save_dir ten"),
      Not(HasSubstr("fill only")));
  succeed(infer + "ten --save_dir ten");
  EXPECT_LT(relative_error(read_npy(dir / "ten/logits/val_000.npy"), read_npy(dir / "eight/logits/val_000.npy")), 1e-5);
  EXPECT_EQ(read_safetensors(dir / "eight/iter_2/model.safetensors").metadata.at("format_version"), "1");
  EXPECT_EQ(read_safetensors(dir / "ten/iter_2/model.safetensors").metadata.at("format_version"), "2");
  EXPECT_THAT(expect_exit(2, "eval --config job.yml --model_path ten"), HasSubstr("was trained with value_range"));
}

TEST_F(RasterJobs, PixelsWithoutDataCountNowhere) {
  const cv::Size size = read_image(dir / "scenes/images/val_000.png").size();
  recode_scenes(
      [](const cv::Mat& rgb) {
        cv::Mat heights = converted(rgb, CV_32F, 10, -500);
        heights.rowRange(0, 8) = cv::Scalar::all(-9999);
        heights.rowRange(8, 20) = cv::Scalar::all(NAN);
        return heights;
      },
      {.no_data = "-9999"});
  EXPECT_THAT(expect_exit(2, "check --config job.yml"), HasSubstr("value_range"));
  for (const char* list : {"scenes/train.txt", "scenes/val.txt"}) std::filesystem::remove(dir / list);
  succeed("init scenes");
  const std::string job = "--config scenes/config.yml --opts model.base_channels=4 ";
  succeed("train " + job + "--iters 2");
  succeed("check " + job + "--json check.json");
  succeed("eval " + job + "--json scores.json");
  int64_t without_data = 0;
  int64_t labelled = 0;
  for (const FilePair& pair : read_list_file(dir / "scenes/val.txt", dir / "scenes", Labels::Required).pairs) {
    const cv::Mat label = read_label(pair.label);
    without_data += int64_t{20} * label.cols;
    labelled += cv::countNonZero(label.rowRange(20, label.rows) != 255);
  }
  EXPECT_EQ(read_json("check.json")["val_dataset"]["no_data_pixels"], without_data);
  const auto scored = read_json("scores.json")["class_pixels"].get<std::vector<int64_t>>();
  EXPECT_EQ(std::reduce(scored.begin(), scored.end()), labelled);
  const json range = json::parse(read_safetensors(dir / "output/iter_2/model.safetensors").metadata.at("value_range"));
  EXPECT_THAT(range[1].get<std::vector<double>>(),
              ElementsAre(AllOf(testing::Ge(-500), testing::Lt(500)), AllOf(testing::Gt(1000), testing::Le(2050))));

  succeed("infer scenes/images/val_000.png --save_areas");
  const std::string path = dir / "output/result/pseudo_color_prediction/val_000.png";
  RasterReader mask(path);
  const cv::Mat ids = mask.next(size.height);
  EXPECT_THAT(mask.stored().header.no_data, ElementsAre(255));
  EXPECT_EQ(cv::countNonZero(ids == 255), 20 * size.width);
  EXPECT_EQ(cv::countNonZero(ids.rowRange(0, 20) == 255), 20 * size.width);
  const int first = cv::countNonZero(ids == 0);
  EXPECT_THAT(read_file(dir / "output/result/areas.csv"),
              HasSubstr(fmt::format(",{},{:.6f}", first, 1.0 * first / (size.area() - 20 * size.width))));
  EXPECT_EQ(samples_of(Predictor(dir / "output").segment_file(dir / "scenes/images/val_000.png")), samples_of(ids));
}

TEST_F(RasterJobs, RgbWeightsStartAModelOfSixBands) {
  succeed("train --config job.yml --iters 1 --save_dir rgb");
  recode_scenes([](const cv::Mat& rgb) {
    cv::Mat twice;
    cv::merge(std::vector{rgb, rgb}, twice);
    return twice;
  });
  EXPECT_THAT(
      succeed("train --config job.yml --iters 1 --learning_rate 0 --opts model.pretrained=rgb/iter_1/model.safetensors "
              "train_dataset.img_channels=6 val_dataset.img_channels=6"),
      HasSubstr("spread over 6 bands"));
  const auto stem_of = [&](const std::string& run) {
    return read_safetensors(dir / (run + "/iter_1/model.safetensors"))
        .tensors.at("backbone.conv1_1._conv.weight")
        .to_vector();
  };
  const std::vector<float> three = stem_of("rgb");
  const std::vector<float> six = stem_of("output");
  for (size_t i = 0; i < six.size(); ++i) ASSERT_EQ(six[i], three.at(i / 54 * 27 + i % 27) / 2) << i;
}

TEST_F(RasterJobs, ALabelThatLiesElsewhereStopsTheJob) {
  const std::vector<uint16_t> zone_33{1024, 1, 3072, 32633};
  place("scenes/images/val_001.png", 4e5, zone_33);
  place("scenes/labels/val_001.png", 4e5 + 0.1, zone_33);
  succeed("train --config job.yml --iters 1 --do_eval");
  place("scenes/labels/val_001.png", 4e5 + 3, zone_33);
  for (const char* command : {"train --do_eval --overwrite", "eval"})
    EXPECT_THAT(expect_exit(2, fmt::format("{} --config job.yml", command)),
                AllOf(HasSubstr("labels/val_001.png"), HasSubstr("6 pixels away")));
  succeed("check --config job.yml --opts val_dataset.accept=misplaced_labels");
  place("scenes/labels/val_001.png", 4e5, {1024, 1, 3072, 32634});
  EXPECT_THAT(expect_exit(2, "check --config job.yml"), HasSubstr("another zone"));

  place("scenes/images/val_000.png", 1e6, {1024, 32767, 2048, 4326, 3076, 9001});
  EXPECT_THAT(succeed("infer scenes/images/val_000.png --format geojson"), HasSubstr("has no EPSG code"));
  EXPECT_FALSE(read_json("output/result/geojson/val_000.geojson").contains("crs"));
}

TEST_F(RasterJobs, ClassesWithoutLabelsShow) {
  succeed("train --config job.yml --iters 1");
  for (const char* name : {"val_000", "val_001"}) {
    const std::string path = dir / fmt::format("scenes/labels/{}.png", name);
    write_label(path, cv::min(read_label(path), 1), class_palette(256));
  }
  EXPECT_THAT(succeed("eval --config job.yml --json scores.json"), HasSubstr("classes that have labels"));
  const json scores = read_json("scores.json");
  EXPECT_DOUBLE_EQ(scores["miou_labelled"].get<double>(),
                   (scores["class_iou"][0].get<double>() + scores["class_iou"][1].get<double>()) / 2);
}

}  // namespace
}  // namespace dyseg::test
