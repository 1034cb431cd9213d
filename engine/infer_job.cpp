#include <dyseg/engine/infer_job.h>
#include <dyseg/engine/progress.h>
#include <dyseg/engine/segmenter.h>
#include <dyseg/framework/log.h>
#include <dyseg/framework/ranks.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

/// A .npy file of float32 [classes, height, width], which is filled in boxes.
class LogitsFile {
 public:
  // NumPy's format, version 1: a signature, a 16-bit header length, then a header padded so that the data is aligned.
  LogitsFile(const std::string& path, int64_t classes, Size2 size) : file_(path), size_(size) {
    constexpr std::string_view kSignature("\x93NUMPY\x01\x00", 8);
    constexpr uint16_t kHeaderBytes = kDataStart - kSignature.size() - sizeof(uint16_t);
    const std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}, {}), }}",
                                           classes, size.height, size.width);
    file_.write(kSignature);
    file_.write(&kHeaderBytes, sizeof kHeaderBytes);
    file_.write(fmt::format("{:<{}}\n", header, kHeaderBytes - 1));
  }

  void write(const Box& box, const Tensor& logits) {
    const std::vector<float> values = logits.to_vector();
    for (int64_t row = 0; row < logits.size(1) * box.height; ++row) {
      file_.seek(kDataStart +
                 sizeof(float) *
                     ((row / box.height * size_.height + box.top + row % box.height) * size_.width + box.left));
      file_.write(&values[row * box.width], sizeof(float) * box.width);
    }
  }

  void finish() { file_.commit(); }

 private:
  static constexpr size_t kDataStart = 128;

  OutputFile file_;
  Size2 size_;
};

class ResultWriter : public Receiver {
 public:
  ResultWriter(const InferInput& input, const InferOutputs& outputs, int64_t classes)
      : palette_(class_palette(classes)) {
    const RasterReader original(input.path);
    const cv::Size size = to_cv(original.size());
    // The tags describe the pixels as they are stored.
    const Georeference place =
        original.stored().orientation == 1 ? original.stored().header.georeference : Georeference();
    const std::string mask_stem = fmt::format("{}/{}/{}", outputs.save_dir, kMaskFolder, input.mask_stem);
    RasterHeader mask = label_header(size, palette_);
    mask.georeference = place;
    masks_.emplace_back(mask_stem + ".png", mask);
    if (!place.empty()) masks_.emplace_back(mask_stem + ".tif", mask);
    overlay_.emplace(fmt::format("{}/{}/{}", outputs.save_dir, kOverlayFolder, input.overlay_name),
                     RasterHeader{size, CV_8UC3, {}, place});
    if (outputs.save_logits)
      logits_.emplace(fmt::format("{}/logits/{}.npy", outputs.save_dir, input.mask_stem), classes, original.size());
  }

  bool wants_logits() const override { return logits_.has_value(); }

  void start_band(const Box& band) override { ids_.create(to_cv(band.size()), CV_16U); }

  void take(const Box& box, const Tensor& labels, const Tensor& logits) override {
    const Tensor on_host = labels.to(Device::cpu());
    cv::Mat(to_cv(box.size()), CV_32S, on_host.mutable_raw())
        .convertTo(ids_(to_cv({0, box.left, box.height, box.width})), CV_16U);
    if (logits_) logits_->write(box, logits);
  }

  void finish_band(const Box& band, PixelSource& pixels) override {
    for (RasterWriter& mask : masks_) mask.write(ids_);
    if (overlay_) overlay_->write(overlay(pixels.read(band), ids_, palette_));
  }

  void finish() override {
    for (RasterWriter& mask : masks_) mask.finish();
    if (overlay_) overlay_->finish();
    if (logits_) logits_->finish();
  }

 private:
  Palette palette_;
  std::deque<RasterWriter> masks_;
  std::optional<RasterWriter> overlay_;
  std::optional<LogitsFile> logits_;
  cv::Mat ids_;
};

}  // namespace

void infer_files(const Model& model, const std::vector<InferInput>& inputs, const InferenceOptions& options,
                 const InferOutputs& outputs) {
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
      images.push_back({inputs[i].path, ImageFacts(ImageReader(inputs[i].path, model.network->in_channels()))});
      indices.push_back(i);
    });
  }
  Segmenter segmenter(model, options);
  try {
    segmenter.announce(images);
  } catch (const InputError& error) {
    if (inputs.size() == 1) throw;
    log_line(LogLevel::OwnWarning, fmt::format("Not every image will run. {}", error.what()));
  }
  Progress progress("infer", std::ssize(images));
  for (size_t i = 0; i < images.size(); ++i) {
    const auto make_writer = [&] {
      return std::make_unique<ResultWriter>(inputs[indices[i]], outputs, model.network->num_classes());
    };
    attempt(indices[i], [&] { segmenter.segment(images[i], make_writer); });
    progress.update(static_cast<int64_t>(i) + 1);
  }

  failed = sum_over_ranks(failed);
  std::vector<std::string> names;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (failed[i] != 0) names.push_back(inputs[i].path);
  }
  log_info("Segmented {0} of {1} images. Masks are in {2}/{3}, overlays in {2}/{4}.", inputs.size() - names.size(),
           inputs.size(), outputs.save_dir, kMaskFolder, kOverlayFolder);
  if (!names.empty()) throw InputError("these images could not be used, for the reasons above: {}", join(names, 20));
}

}  // namespace dyseg
