#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include <opencv2/core.hpp>

#include <dyseg/engine/jobs/result_writer.h>
#include <dyseg/framework/ranks/ranks.h>

namespace dyseg {
namespace {

Palette palette_of(const std::vector<double>& custom, int64_t classes) {
  const auto is_byte = [](double value) { return value >= 0 && value <= 255 && value == std::floor(value); };
  if (custom.size() % 3 != 0 || std::ssize(custom) > 3 * classes || !std::ranges::all_of(custom, is_byte)) {
    throw InputError("--custom_color takes red, green and blue, from 0 to 255, for up to {} classes. Found {}.",
                     classes, Value::numbers(custom).to_json());
  }
  Palette palette = class_palette(classes);
  for (size_t i = 0; i < custom.size(); ++i) palette[i / 3][i % 3] = static_cast<uint8_t>(custom[i]);
  return palette;
}

cv::Mat side_by_side(const cv::Mat& mask) {
  if (mask.channels() == 1) return mask;
  std::vector<cv::Mat> planes;
  cv::split(mask, planes);
  cv::Mat stored;
  cv::hconcat(planes, stored);
  return stored;
}

}  // namespace

Results::Results(const Model& model, const InferOutputs& wanted)
    : task(*model.task),
      outputs(wanted),
      coding{model.network->in_channels(), model.card.range},
      palette(palette_of(wanted.custom_color, model.network->num_classes())) {
  if (!wanted.polygons.format.empty()) {
    polygons = PolygonFiles::open(wanted.polygons, wanted.save_dir, model.card.class_names, task.layout(), rank());
  } else if (wanted.polygons.tolerance != 0 || wanted.polygons.min_area != 0) {
    throw InputError("--tolerance and --min_area are for polygons. Add --format labelme, coco or geojson.");
  }
}

Georeference georeference_of(const RasterReader& image) {
  return image.stored().orientation == 1 ? image.stored().header.georeference : Georeference();
}

ResultWriter::ResultWriter(const InferInput& input, Results& results, std::optional<AreaCounts> areas)
    : input_(input),
      results_(results),
      image_(input.path, results.coding),
      no_data_(no_data_id(results.task.layout().value_count(results.task.classes()))),
      frame_(MapFrame::of(georeference_of(image_.raster()))),
      areas_(areas) {
  const InferOutputs& outputs = results.outputs;
  const cv::Size size = to_cv(image_.size());
  const Georeference place = georeference_of(image_.raster());
  start_masks(fmt::format("{}/{}/{}", outputs.save_dir, kMaskFolder, input.mask_stem), place);
  overlay_.emplace(fmt::format("{}/{}/{}", outputs.save_dir, kOverlayFolder, input.overlay_name),
                   RasterHeader{size, CV_8UC3, {}, place});
  if (results.polygons)
    polygons_.emplace(*results.polygons, MaskSource{input.path, input.mask_stem, size, frame_}, results.task.layout(),
                      results.remarks);
  if (areas_) areas_->clear();
  if (areas_ && !place.empty() && !(frame_ && frame_->square_metres({})))
    results.remarks.add("Ground areas are left out where the GeoTIFF's tags give no scale in metres, feet or degrees.",
                        input.path);
}

void ResultWriter::start_masks(const std::string& stem, const Georeference& place) {
  const cv::Size size = to_cv(image_.size());
  const auto header_for = image_.may_lack_data() ? label_header_with_no_data : label_header;
  const int planes = results_.task.layout().channels();
  RasterHeader mask =
      header_for({size.width * planes, size.height}, results_.task.layout().stored_colors(results_.palette));
  mask_.emplace(stem + ".png", mask);
  if (place.empty()) return;
  if (planes > 1) mask = {size, CV_8UC(planes), {}, {}, std::vector<double>(image_.may_lack_data() ? 1 : 0, no_data_)};
  mask.georeference = place;
  placed_mask_.emplace(stem + ".tif", mask);
}

void ResultWriter::start_band(const Box& band) {
  ids_.create(to_cv(band.size()), CV_16UC(results_.task.layout().channels()));
}

void ResultWriter::take(const Box& box, const Tensor& labels, const Tensor& logits) {
  const Task& task = results_.task;
  const Task::Prediction prediction = task.unstacked(labels, logits);
  task.decode(prediction, ids_(to_cv({0, box.left, box.height, box.width})));
  NamedTensors maps = task.result_maps(prediction);
  if (results_.outputs.save_logits) maps["logits"] = prediction.outputs[0];
  if (results_.outputs.save_probabilities) maps["probabilities"] = task.probabilities(prediction);
  for (const auto& [name, map] : maps) {
    const std::string path = fmt::format("{}/{}/{}.npy", results_.outputs.save_dir, name, input_.mask_stem);
    arrays_.try_emplace(name, path, map.size(1), image_.size()).first->second.write(box, map.to_vector());
  }
}

void ResultWriter::finish_band(const Box& band, PixelSource& pixels) {
  const LabelLayout& layout = results_.task.layout();
  const cv::Mat missing = image_.next_missing(band.height);
  if (!missing.empty()) mark_missing(ids_, missing, no_data_);
  if (areas_) areas_->add(ids_, layout, band.top, frame_);
  if (polygons_) polygons_->add_rows(ids_);
  if (mask_) mask_->write(side_by_side(ids_));
  if (placed_mask_) placed_mask_->write(ids_);
  const cv::Mat values = pixels.read(band);
  results_.scale_use.add(values, missing);
  if (overlay_) overlay_->write(overlay(values, layout.shown(ids_), results_.palette));
}

void ResultWriter::finish() {
  if (mask_) mask_->finish();
  if (placed_mask_) placed_mask_->finish();
  if (overlay_) overlay_->finish();
  for (auto& [name, array] : arrays_) array.finish();
  if (polygons_) polygons_->finish();
  results_.remarks.add(image_.remarks(), image_.raster().path());
}

// NumPy's format, version 1: a signature, a 16-bit header length, then a header padded so that the data is aligned.

namespace {

constexpr std::string_view kSignature("\x93NUMPY\x01\x00", 8);
constexpr size_t kDataStart = 128;
constexpr uint16_t kHeaderBytes = kDataStart - kSignature.size() - sizeof(uint16_t);

}  // namespace

NpyFile::NpyFile(const std::string& path, int64_t classes, Size2 size) : file_(path), size_(size) {
  const std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}, {}), }}", classes,
                                         size.height, size.width);
  file_.write(kSignature);
  file_.write(&kHeaderBytes, sizeof kHeaderBytes);
  file_.write(fmt::format("{:<{}}\n", header, kHeaderBytes - 1));
}

void NpyFile::write(const Box& box, std::span<const float> values) {
  for (int64_t row = 0; row < std::ssize(values) / box.width; ++row) {
    const int64_t row_in_file = row / box.height * size_.height + box.top + row % box.height;
    file_.seek(kDataStart + sizeof(float) * (row_in_file * size_.width + box.left));
    file_.write(&values[row * box.width], sizeof(float) * box.width);
  }
}

}  // namespace dyseg
