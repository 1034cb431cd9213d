#include <algorithm>
#include <cmath>

#include <opencv2/core.hpp>

#include <dyseg/data/images/overlapping.h>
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

}  // namespace

Results::Results(const Model& model, const InferOutputs& wanted, bool classes_overlap)
    : outputs(wanted),
      coding{model.network->in_channels(), model.card.range},
      palette(palette_of(wanted.custom_color, model.network->num_classes())),
      overlapping(classes_overlap) {
  if (!wanted.polygons.format.empty()) {
    polygons = PolygonFiles::open(wanted.polygons, wanted.save_dir, model.card.class_names, overlapping, rank());
  } else if (wanted.polygons.tolerance != 0 || wanted.polygons.min_area != 0) {
    throw InputError("--tolerance and --min_area are for polygons. Add --format labelme, coco or geojson.");
  }
}

Georeference georeference_of(const RasterReader& image) {
  return image.stored().orientation == 1 ? image.stored().header.georeference : Georeference();
}

ResultWriter::ResultWriter(const InferInput& input, Results& results, std::optional<AreaCounts> areas)
    : results_(results),
      image_(input.path, results.coding),
      no_data_(no_data_id(results.overlapping ? 2 : std::ssize(results.palette))),
      frame_(MapFrame::of(georeference_of(image_.raster()))),
      areas_(areas) {
  const InferOutputs& outputs = results.outputs;
  const cv::Size size = to_cv(image_.size());
  const Georeference place = georeference_of(image_.raster());
  start_masks(fmt::format("{}/{}/{}", outputs.save_dir, kMaskFolder, input.mask_stem), place);
  overlay_.emplace(fmt::format("{}/{}/{}", outputs.save_dir, kOverlayFolder, input.overlay_name),
                   RasterHeader{size, CV_8UC3, {}, place});
  const auto array_in = [&](const char* folder) {
    return fmt::format("{}/{}/{}.npy", outputs.save_dir, folder, input.mask_stem);
  };
  if (outputs.save_logits) logits_.emplace(array_in("logits"), std::ssize(results.palette), image_.size());
  if (outputs.save_probabilities)
    probabilities_.emplace(array_in("probabilities"), std::ssize(results.palette), image_.size());
  if (results.polygons)
    polygons_.emplace(*results.polygons, MaskSource{input.path, input.mask_stem, size, frame_}, results.planes(),
                      results.remarks);
  if (areas_) areas_->clear();
  if (areas_ && !place.empty() && !(frame_ && frame_->square_metres({})))
    results.remarks.add("Ground areas are left out where the GeoTIFF's tags give no scale in metres, feet or degrees.",
                        input.path);
}

void ResultWriter::start_masks(const std::string& stem, const Georeference& place) {
  const cv::Size size = to_cv(image_.size());
  const auto header_for = image_.may_lack_data() ? label_header_with_no_data : label_header;
  RasterHeader mask = header_for(size, results_.palette);
  mask.georeference = place;
  mask_.emplace(stem + ".png", results_.overlapping
                                   ? header_for({size.width * results_.planes(), size.height}, grey_ramp(1, false))
                                   : mask);
  if (place.empty()) return;
  const std::vector<double> no_data(image_.may_lack_data() ? 1 : 0, no_data_);
  placed_mask_.emplace(stem + ".tif",
                       results_.overlapping ? RasterHeader{size, CV_8UC(results_.planes()), {}, place, no_data} : mask);
}

void ResultWriter::start_band(const Box& band) {
  ids_.create(to_cv(band.size()), CV_16UC(std::max(results_.planes(), 1)));
}

void ResultWriter::take(const Box& box, const Tensor& labels, const Tensor& logits) {
  const cv::Mat ids = ids_(to_cv({0, box.left, box.height, box.width}));
  results_.overlapping ? present_classes(logits).copyTo(ids) : copy_labels(labels, ids);
  if (logits_) logits_->write(box, logits.to_vector());
  if (probabilities_)
    probabilities_->write(box, (results_.overlapping ? sigmoid(logits) : softmax(logits)).to_vector());
}

void ResultWriter::finish_band(const Box& band, PixelSource& pixels) {
  const bool overlapping = results_.overlapping;
  const cv::Mat missing = image_.next_missing(band.height);
  if (!missing.empty()) mark_missing(ids_, missing, no_data_);
  if (areas_) areas_->add(ids_, overlapping, band.top, frame_);
  if (polygons_) polygons_->add_rows(ids_);
  if (mask_) mask_->write(overlapping ? side_by_side(ids_) : ids_);
  if (placed_mask_) placed_mask_->write(ids_);
  const cv::Mat values = pixels.read(band);
  results_.scale_use.add(values, missing);
  if (overlay_) overlay_->write(overlay(values, overlapping ? topmost_class(ids_) : ids_, results_.palette));
}

void ResultWriter::finish() {
  if (mask_) mask_->finish();
  if (placed_mask_) placed_mask_->finish();
  if (overlay_) overlay_->finish();
  if (logits_) logits_->finish();
  if (probabilities_) probabilities_->finish();
  if (polygons_) polygons_->finish();
  results_.remarks.add(image_.remarks(), image_.raster().path());
}

}  // namespace dyseg
