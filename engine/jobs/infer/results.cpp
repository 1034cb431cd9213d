#include <opencv2/core.hpp>

#include <dyseg/engine/jobs/infer/results.h>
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

/// Of each pixel's class, or if they overlap of each class.
void note_confidence(const Tensor& probabilities, const cv::Mat& confidence) {
  const Tensor on_host = probabilities.to(Device::cpu());
  cv::Mat chances(static_cast<int>(confidence.total()), static_cast<int>(on_host.size(1)), CV_32F,
                  on_host.mutable_raw());
  if (confidence.channels() == 1) cv::reduce(chances, chances, 1, cv::REDUCE_MAX);
  chances.reshape(confidence.channels(), confidence.rows).convertTo(confidence, CV_16U, UINT16_MAX);
}

class PictureReceiver : public Receiver {
 public:
  PictureReceiver(const ImageJob& picture, Results& results, const std::string& stem,
                  std::function<void(const ResultRows&)> take)
      : size_(picture.facts.size), results_(results), stem_(stem), take_(std::move(take)) {
    if (picture.pixels.empty()) file_.emplace(picture.path, results.coding);
  }

  bool wants_logits() const override {
    const InferOptions& options = results_.options;
    return options.save_logits || options.save_probabilities || options.save_objects ||
           !results_.task.needs_only_largest();
  }

  void start_band(const Box& band) override {
    ids_.create(to_cv(band.size()), CV_16UC(results_.task.layout().channels()));
    if (results_.options.save_objects) confidence_.create(ids_.size(), ids_.type());
  }

  void take(const Box& box, const Tensor& labels, const Tensor& logits) override {
    const Task& task = results_.task;
    const Task::Prediction prediction = task.unstacked(labels, logits);
    const cv::Rect in_band = to_cv({0, box.left, box.height, box.width});
    task.decode(prediction, ids_(in_band));
    if (!confidence_.empty()) note_confidence(task.probabilities(prediction), confidence_(in_band));
    NamedTensors maps = task.result_maps(prediction);
    if (results_.options.save_logits) maps["logits"] = prediction.outputs[0];
    if (results_.options.save_probabilities) maps["probabilities"] = task.probabilities(prediction);
    for (const auto& [name, map] : maps)
      arrays_.try_emplace(name, results_.path(name, stem_ + ".npy"), map.size(1), size_)
          .first->second.write(box, map.to_vector());
  }

  void finish_band(const Box& band, PixelSource& pixels) override {
    const cv::Mat missing = file_ ? file_->next_missing(band.height) : cv::Mat();
    if (!missing.empty()) mark_missing(ids_, missing, results_.no_data);
    const cv::Mat values = results_.coding.shown(pixels.read(band));
    results_.scale_use.add(values, missing);
    take_({band.top, ids_, overlay(values, results_.task.layout().shown(ids_), results_.palette), confidence_});
  }

  void finish() override {
    for (auto& [name, array] : arrays_) array.finish();
    if (file_) results_.remarks.add(file_->remarks(), file_->raster().part().file);
  }

 private:
  Size2 size_;
  Results& results_;
  const std::string& stem_;
  std::function<void(const ResultRows&)> take_;
  std::optional<ImageReader> file_;        // For the pixels that have no data.
  std::map<std::string, NpyFile> arrays_;  // By their folder.
  cv::Mat ids_, confidence_;
};

}  // namespace

Results::Results(const Model& of_model, const InferOptions& wanted)
    : model(of_model),
      task(*model.task),
      options(wanted),
      coding(model.image_coding()),
      palette(palette_of(wanted.custom_color, task.classes())),
      no_data(no_data_id(task.layout().value_count(task.classes()))) {
  if (!wanted.format.empty()) {
    polygons = PolygonFiles::open({wanted.format, wanted.tolerance, wanted.min_area}, wanted.save_dir,
                                  model.card.class_names, task.layout(), rank());
  } else if (wanted.tolerance != 0 || (wanted.min_area != 0 && !wanted.save_objects)) {
    throw InputError(
        "--tolerance and --min_area are for polygons, and the second for --save_objects too. Add --format labelme, "
        "coco or geojson.");
  }
}

std::string Results::path(const std::string& folder, const std::string& name) const {
  return fmt::format("{}/{}/{}", options.save_dir, folder, name);
}

RasterHeader Results::mask_header(Size2 size, bool may_lack_data) const {
  return (may_lack_data ? label_header_with_no_data : label_header)(
      to_cv(Size2(size.height, size.width * task.layout().channels())), task.layout().stored_colors(palette));
}

cv::Mat side_by_side(const cv::Mat& mask) {
  if (mask.channels() == 1) return mask;
  std::vector<cv::Mat> planes;
  cv::split(mask, planes);
  cv::Mat stored;
  cv::hconcat(planes, stored);
  return stored;
}

void segment_picture(Segmenter& segmenter, const ImageJob& picture, MemoryNeed held, Results& results,
                     const std::string& stem, const std::function<void(const ResultRows&)>& take) {
  int64_t done = 0;
  const auto take_new = [&](const ResultRows& rows) {
    const auto old = static_cast<int>(done - rows.top);
    if (old >= rows.ids.rows) return;
    const auto rest = [&](const cv::Mat& all) { return all.empty() ? all : all.rowRange(old, all.rows); };
    take({done, rest(rows.ids), rest(rows.overlay), rest(rows.confidence)});
    done = rows.top + rows.ids.rows;
  };
  segmenter.segment(
      picture, [&] { return std::make_unique<PictureReceiver>(picture, results, stem, take_new); }, held);
}

}  // namespace dyseg
