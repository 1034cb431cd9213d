#include <opencv2/core.hpp>

#include <dyseg/data/images/overlapping.h>
#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/jobs/path_check.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/backend/device_state.h>
#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

/// Between BGR and RGB, in both directions. Alpha is dropped and grey is repeated.
cv::Mat swap_red_and_blue(const cv::Mat& image) {
  const int last = image.channels() == 1 ? 0 : 2;
  cv::Mat swapped(image.size(), CV_MAKETYPE(image.depth(), 3));
  cv::mixChannels(image, swapped, {last, 0, last / 2, 1, 0, 2});
  return swapped;
}

/// As ImageReader would give it.
std::pair<cv::Mat, cv::Mat> pixels_and_missing(const cv::Mat& image, const ImageCoding& coding) {
  const int64_t channels = coding.channels;
  if (image.empty() || image.dims != 2) throw InputError("Predictor: the image is empty, or has more than two axes");
  if (image.depth() != CV_8U && image.depth() != CV_16U && image.depth() != CV_32F)
    throw InputError("Predictor: the image is {}. Convert it to CV_8U, CV_16U or CV_32F.",
                     cv::typeToString(image.type()));
  const bool is_picture = channels == 3 && (image.channels() == 1 || image.channels() == 3 || image.channels() == 4);
  if (!is_picture && image.channels() != channels)
    throw InputError("Predictor: the image has {} channels, but the model takes {}", image.channels(), channels);
  const cv::Mat missing = missing_pixels(image, {}, is_picture && image.channels() == 4);
  return {coding.range.apply(is_picture ? swap_red_and_blue(image) : image.clone(), missing), missing};
}

class MaskFiller : public Receiver {
 public:
  MaskFiller(cv::Mat mask, bool overlapping) : mask_(std::move(mask)), overlapping_(overlapping) {}
  bool wants_logits() const override { return overlapping_; }
  void take(const Box& box, const Tensor& labels, const Tensor& logits) override {
    overlapping_ ? present_classes(logits).copyTo(mask_(to_cv(box))) : copy_labels(labels, mask_(to_cv(box)));
  }

 private:
  cv::Mat mask_;
  bool overlapping_;
};

class ConfiguredAs {
 public:
  ConfiguredAs(Device device, const ComputeOptions& options) : device_(device), before_(options_of(device)) {
    configure(device, options);
  }
  ~ConfiguredAs() { configure(device_, before_); }
  ConfiguredAs(const ConfiguredAs&) = delete;
  ConfiguredAs& operator=(const ConfiguredAs&) = delete;

 private:
  Device device_;
  ComputeOptions before_;
};

/// The device's own, but in the wanted precision and, unless the program has chosen a path, on the tuned one.
ComputeOptions compute_options(Device device, const std::string& precision) {
  ComputeOptions options = options_of(device);
  if (!precision.empty()) options.precision = parse_precision(precision);
  const ConfiguredAs checked(device, options);
  options = options_of(device);  // A GPU may lack the precision.
  ComputeOptions tuned = options;
  tuned.path = GpuPath::Graphs;
  return device != Device::cpu() && options.path == GpuPath::Plain && passes_path_check(device, tuned) ? tuned
                                                                                                       : options;
}

}  // namespace

struct Predictor::State {
  State(const std::string& file, Device device, const std::string& precision)
      : compute(compute_options(device, precision)),
        model(load_model(file, nullptr, device)),
        options(model.card.test_config),
        segmenter(model, options) {}

  ImageCoding coding() const { return {model.network->in_channels(), model.card.range}; }

  cv::Mat segment(const ImageJob& image, const cv::Mat& missing) {
    const auto turn = take_turn();
    const ConfiguredAs configured(model.device, compute);
    const ThreadsWithinQuota threads;
    const bool overlapping = options.use_multilabel;
    const auto classes = static_cast<int>(model.network->num_classes());
    cv::Mat mask(to_cv(image.facts.size), CV_16UC(overlapping ? classes : 1));
    segmenter.segment(image, [&] { return std::make_unique<MaskFiller>(mask, overlapping); });
    mark_missing(mask, missing, no_data_id(overlapping ? 2 : classes));
    return mask;
  }

  ComputeOptions compute;
  Model model;
  InferenceOptions options;
  Segmenter segmenter;
};

Predictor::Predictor(const std::string& model_path, const PredictorOptions& options) {
  const auto turn = take_turn();
  const std::string file = find_model_file(model_path);
  const Device device = choose_device(options.device).device;
  limit_memory(device, {options.memory_limit});
  state_ = std::make_shared<State>(file, device, options.precision);
}

cv::Mat Predictor::operator()(const cv::Mat& image) const {
  const auto [pixels, missing] = pixels_and_missing(image, state_->coding());
  return state_->segment({"the image", {plane_of(pixels), pixels.type()}, pixels}, missing);
}

cv::Mat Predictor::segment_file(const std::string& path) const {
  ImageReader image(path, state_->coding());
  const cv::Mat missing = image.next_missing(image.size().height);
  for (const std::string& remark : image.remarks()) log_warning("{}: {}", path, remark);
  return state_->segment({path, ImageFacts(image)}, missing);
}

const std::vector<std::string>& Predictor::class_names() const { return state_->model.card.class_names; }

cv::Mat read_bgr(const std::string& path) { return swap_red_and_blue(read_image(path)); }

}  // namespace dyseg
