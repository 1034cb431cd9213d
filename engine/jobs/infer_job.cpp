#include <algorithm>
#include <cmath>

#include <opencv2/core.hpp>

#include <dyseg/data/images/overlapping.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/engine/infer/npy_file.h>
#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/infer_job.h>
#include <dyseg/engine/report/class_areas.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr size_t kAreasPerRound = 1 << 17;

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

/// What the images themselves give cause to warn of.
struct Findings {
  Remarks remarks;
  ScaleUse scale_use;
};

class ResultWriter : public Receiver {
 public:
  /// `areas` is empty, or gets each class's pixels and then all that have data.
  ResultWriter(const InferInput& input, const ImageCoding& coding, const InferOutputs& outputs, const Palette& palette,
               bool overlapping, std::span<int64_t> areas, Findings& findings)
      : image_(input.path, coding),
        findings_(findings),
        no_data_(no_data_id(overlapping ? 2 : std::ssize(palette))),
        palette_(palette),
        overlapping_(overlapping),
        areas_(areas) {
    const auto classes = static_cast<int>(palette.size());
    std::ranges::fill(areas_, 0);
    const RasterReader& original = image_.raster();
    const cv::Size size = to_cv(original.size());
    // The tags describe the pixels as they are stored.
    const Georeference place =
        original.stored().orientation == 1 ? original.stored().header.georeference : Georeference();
    const std::string mask_stem = fmt::format("{}/{}/{}", outputs.save_dir, kMaskFolder, input.mask_stem);
    const auto header_for = image_.may_lack_data() ? label_header_with_no_data : label_header;
    RasterHeader mask = header_for(size, palette_);
    mask.georeference = place;
    const Palette no_and_yes = grey_ramp(1, false);
    mask_.emplace(mask_stem + ".png", overlapping ? header_for({size.width * classes, size.height}, no_and_yes) : mask);
    if (!place.empty())
      placed_mask_.emplace(
          mask_stem + ".tif",
          overlapping ? RasterHeader{size,
                                     CV_8UC(classes),
                                     {},
                                     place,
                                     image_.may_lack_data() ? std::vector<double>(1, no_data_) : std::vector<double>()}
                      : mask);
    overlay_.emplace(fmt::format("{}/{}/{}", outputs.save_dir, kOverlayFolder, input.overlay_name),
                     RasterHeader{size, CV_8UC3, {}, place});
    const auto array_in = [&](const char* folder) {
      return fmt::format("{}/{}/{}.npy", outputs.save_dir, folder, input.mask_stem);
    };
    if (outputs.save_logits) logits_.emplace(array_in("logits"), classes, original.size());
    if (outputs.save_probabilities) probabilities_.emplace(array_in("probabilities"), classes, original.size());
  }

  bool wants_logits() const override { return logits_ || probabilities_ || overlapping_; }

  void start_band(const Box& band) override {
    ids_.create(to_cv(band.size()), CV_16UC(overlapping_ ? static_cast<int>(palette_.size()) : 1));
  }

  void take(const Box& box, const Tensor& labels, const Tensor& logits) override {
    const cv::Mat ids = ids_(to_cv({0, box.left, box.height, box.width}));
    overlapping_ ? present_classes(logits).copyTo(ids) : copy_labels(labels, ids);
    if (logits_) logits_->write(box, logits.to_vector());
    if (probabilities_) probabilities_->write(box, (overlapping_ ? sigmoid(logits) : softmax(logits)).to_vector());
  }

  void finish_band(const Box& band, PixelSource& pixels) override {
    const cv::Mat missing = image_.next_missing(band.height);
    if (!missing.empty()) mark_missing(ids_, missing, no_data_);
    if (!areas_.empty()) count_areas();
    if (mask_) mask_->write(overlapping_ ? side_by_side(ids_) : ids_);
    if (placed_mask_) placed_mask_->write(ids_);
    const cv::Mat values = pixels.read(band);
    findings_.scale_use.add(values, missing);
    if (overlay_) overlay_->write(overlay(values, overlapping_ ? topmost_class(ids_) : ids_, palette_));
  }

  void finish() override {
    if (mask_) mask_->finish();
    if (placed_mask_) placed_mask_->finish();
    if (overlay_) overlay_->finish();
    if (logits_) logits_->finish();
    if (probabilities_) probabilities_->finish();
    findings_.remarks.add(image_.remarks(), image_.raster().path());
  }

 private:
  void count_areas() const {
    const auto* ids = ids_.ptr<uint16_t>();
    for (size_t i = 0; i < ids_.total() * ids_.channels(); ++i) {
      if (ids[i] == no_data_) continue;
      areas_[overlapping_ ? i % palette_.size() : ids[i]] += overlapping_ ? ids[i] : 1;
      areas_.back() += !overlapping_ || i % palette_.size() == 0 ? 1 : 0;
    }
  }

  ImageReader image_;
  Findings& findings_;
  uint16_t no_data_;
  const Palette& palette_;
  bool overlapping_;
  std::optional<RasterWriter> mask_, placed_mask_, overlay_;
  std::optional<NpyFile> logits_, probabilities_;
  std::span<int64_t> areas_;
  cv::Mat ids_;
};

void announce(Segmenter& segmenter, const std::vector<ImageJob>& images, bool all_must_fit) {
  try {
    segmenter.announce(images);
  } catch (const InputError& error) {
    if (all_must_fit) throw;
    log_line(LogLevel::OwnWarning, fmt::format("Not every image will run. {}", error.what()));
  }
}

std::vector<std::string> paths_of_failures(const std::vector<InferInput>& inputs, const std::vector<int64_t>& failed) {
  std::vector<std::string> paths;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (failed[i] != 0) paths.push_back(inputs[i].path);
  }
  return paths;
}

}  // namespace

void infer_files(const Model& model, const std::vector<InferInput>& inputs, const InferenceOptions& options,
                 const InferOutputs& outputs) {
  const int64_t classes = model.network->num_classes();
  const Palette palette = palette_of(outputs.custom_color, classes);
  const ImageCoding coding{model.network->in_channels(), model.card.range};
  Findings findings;
  std::vector<int64_t> failed(inputs.size());
  const auto attempt = [&](size_t index, const std::function<void()>& action) {
    try {
      action();
    } catch (const InputError& error) {
      if (inputs.size() == 1) throw;
      log_line(LogLevel::OwnWarning, error.what());
      failed[index] = 1;
    }
  };

  std::vector<ImageJob> images;
  std::vector<size_t> indices;
  for (size_t i = rank(); i < inputs.size(); i += rank_count()) {
    attempt(i, [&] {
      images.push_back({inputs[i].path, ImageFacts(ImageReader(inputs[i].path, coding))});
      indices.push_back(i);
    });
  }
  Segmenter segmenter(model, options);
  announce(segmenter, images, inputs.size() == 1);
  std::optional<ClassAreas> table;
  if (outputs.save_areas && rank() == 0) table.emplace(outputs.save_dir + "/areas.csv", model.card.class_names);
  // Areas are gathered a round at a time, so that their memory does not grow with the images.
  const size_t counted = outputs.save_areas ? classes + 1 : 0;
  const size_t round = counted == 0 ? inputs.size() : std::max<size_t>(kAreasPerRound / counted, rank_count());
  Progress progress("infer", std::ssize(images));
  for (size_t first = 0, own = 0; first < inputs.size(); first += round) {
    const size_t count = std::min(round, inputs.size() - first);
    std::vector<int64_t> areas(count * counted);
    const auto areas_of = [&](size_t index) { return std::span(areas).subspan((index - first) * counted, counted); };
    for (; own < images.size() && indices[own] < first + count; ++own) {
      const auto make_writer = [&] {
        return std::make_unique<ResultWriter>(inputs[indices[own]], coding, outputs, palette, options.use_multilabel,
                                              areas_of(indices[own]), findings);
      };
      attempt(indices[own], [&] { segmenter.segment(images[own], make_writer); });
      progress.update(static_cast<int64_t>(own) + 1);
    }
    if (outputs.save_areas) areas = sum_over_ranks(std::move(areas));
    const std::vector<int64_t> failed_anywhere = sum_over_ranks({&failed[first], &failed[first] + count});
    std::ranges::copy(failed_anywhere, &failed[first]);
    for (size_t i = first; i < first + count && table; ++i) {
      if (failed[i] == 0) table->add(inputs[i].path, areas_of(i).first(classes), areas_of(i).back());
    }
  }
  if (table) table->finish();
  findings.remarks.log();
  if (const auto misfit = findings.scale_use.misfit(coding.range)) log_line(LogLevel::OwnWarning, *misfit);
  const std::vector<std::string> names = paths_of_failures(inputs, failed);
  log_info("Segmented {0} of {1} images. Masks are in {2}/{3}, overlays in {2}/{4}.", inputs.size() - names.size(),
           inputs.size(), outputs.save_dir, kMaskFolder, kOverlayFolder);
  if (!names.empty()) throw InputError("these images could not be used, for the reasons above: {}", join(names, 20));
}

}  // namespace dyseg
