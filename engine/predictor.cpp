#include <opencv2/core.hpp>

#include <dyseg/data/images/overlapping.h>
#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/jobs/path_check.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/engine/runs/find_model.h>
#include <dyseg/framework/backend/device_state.h>
#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/support/at_scope_end.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/thread_modes.h>

namespace dyseg {
namespace {

/// Alpha is dropped and grey is repeated.
cv::Mat three_colors(const cv::Mat& image, bool swaps_red_and_blue) {
  const int last = image.channels() == 1 ? 0 : 2;
  cv::Mat colors(image.size(), CV_MAKETYPE(image.depth(), 3));
  cv::mixChannels(image, colors, {swaps_red_and_blue ? last : 0, 0, last / 2, 1, swaps_red_and_blue ? 0 : last, 2});
  return colors;
}

struct Source {
  ImageJob job;
  cv::Mat missing;
};

/// As ImageReader would give it.
Source source_of(const cv::Mat& image, const ImageCoding& coding, bool is_rgb) {
  const int64_t channels = coding.channels;
  if (image.empty() || image.dims != 2) throw InputError("Predictor: the image is empty, or has more than two axes");
  if (image.depth() != CV_8U && image.depth() != CV_16U && image.depth() != CV_32F)
    throw InputError("Predictor: the image is {}. Convert it to CV_8U, CV_16U or CV_32F.",
                     cv::typeToString(image.type()));
  const bool is_picture = (channels == 3 && image.channels() == 1) ||
                          ((channels == 1 || channels == 3) && (image.channels() == 3 || image.channels() == 4));
  if (!is_picture && image.channels() != channels)
    throw InputError("Predictor: the image has {} channels, but the model takes {}", image.channels(), channels);
  const cv::Mat missing = missing_pixels(image, {}, is_picture && image.channels() == 4);
  cv::Mat pixels = is_picture && !(is_rgb && image.channels() == 3) ? three_colors(image, !is_rgb) : image;
  if (is_picture && channels == 1) pixels = grey_of(pixels);
  pixels = coding.range.apply(pixels.isContinuous() ? pixels : pixels.clone(), missing);
  const auto has_fractions = [&] { return cv::countNonZero((pixels.reshape(1) > 0) & (pixels.reshape(1) < 1)) > 0; };
  if (image.depth() == CV_32F && coding.range.empty() && cv::norm(pixels, cv::NORM_INF) <= 1 && has_fractions())
    throw InputError("the image's floats are at most 1, but the model takes them from 0 to 255. Multiply them by 255.");
  return {{"the image", {plane_of(pixels), pixels.type()}, pixels}, missing};
}

Source source_of(const std::string& path, const ImageCoding& coding) {
  ImageReader image(path, coding);
  const cv::Mat missing = image.next_missing(image.size().height);
  for (const std::string& remark : image.remarks()) log_warning("{}: {}", path, remark);
  return {{path, ImageFacts(image)}, missing};
}

cv::Mat plane_in(const cv::Mat& planes, int index) {
  return {planes.size[1], planes.size[2], CV_32F, const_cast<uint8_t*>(planes.ptr(index))};
}

class ProbabilityFiller : public Receiver {
 public:
  ProbabilityFiller(cv::Mat planes, bool overlapping) : planes_(std::move(planes)), overlapping_(overlapping) {}
  bool wants_logits() const override { return true; }
  void take(const Box& box, const Tensor& /*labels*/, const Tensor& logits) override {
    std::vector<float> values = (overlapping_ ? sigmoid(logits) : softmax(logits)).to_vector();
    for (int c = 0; c < planes_.size[0]; ++c)
      cv::Mat(to_cv(box.size()), CV_32F, &values[c * box.size().area()]).copyTo(plane_in(planes_, c)(to_cv(box)));
  }

 private:
  cv::Mat planes_;
  bool overlapping_;
};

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
ComputeOptions compute_options(const Model& model, const std::string& precision) {
  const Device device = model.device;
  ComputeOptions options = options_of(device);
  if (!precision.empty()) options.precision = parse_precision(precision);
  const ConfiguredAs checked(device, options);
  options = options_of(device);  // A GPU may lack the precision.
  if (device == Device::cpu()) return options;
  const bool is_chosen = options.path != GpuPath::Plain;
  if (!is_chosen) options.path = GpuPath::Graphs;
  options = allowed_by({model.card.model}, options);
  if (!is_chosen && !passes_path_check(device, options, model.card.model)) options.path = GpuPath::Plain;
  return options;
}

}  // namespace

struct Predictor::State {
  State(const std::string& file, Device device, const PredictorOptions& given)
      : callbacks{.on_progress = given.on_progress, .is_cancelled = given.is_cancelled},
        takes_rgb(given.takes_rgb),
        model(load_model(file, nullptr, device)),
        compute(compute_options(model, given.precision)),
        options(model.card.test_config),
        segmenter(model, options) {}

  ImageCoding coding() const { return {model.network->in_channels(), model.card.range}; }
  int classes() const { return static_cast<int>(model.network->num_classes()); }

  template <class Filler>
  void fill(const cv::Mat& result, const ImageJob& image) {
    const auto turn = take_turn();
    const ConfiguredAs configured(model.device, compute);
    const ThreadsWithinQuota threads;
    const AtScopeEnd restores([outer = std::exchange(modes().job, &callbacks)] { modes().job = outer; });
    segmenter.segment(image, [&] { return std::make_unique<Filler>(result, options.use_multilabel); });
  }

  cv::Mat mask_of(const Source& source) {
    cv::Mat mask(to_cv(source.job.facts.size), CV_16UC(options.use_multilabel ? classes() : 1));
    fill<MaskFiller>(mask, source.job);
    mark_missing(mask, source.missing, no_data_id(options.use_multilabel ? 2 : classes()));
    return mask;
  }

  cv::Mat probabilities_of(const Source& source) {
    const cv::Size size = to_cv(source.job.facts.size);
    const cv::Mat planes(std::vector{classes(), size.height, size.width}, CV_32F);
    fill<ProbabilityFiller>(planes, source.job);
    for (int c = 0; c < classes() && !source.missing.empty(); ++c) plane_in(planes, c).setTo(NAN, source.missing);
    return planes;
  }

  JobOptions callbacks;
  bool takes_rgb;
  Model model;
  ComputeOptions compute;
  InferenceOptions options;
  Segmenter segmenter;
};

Predictor::Predictor(const std::string& model_path, const PredictorOptions& options) {
  const auto turn = take_turn();
  const std::string file = find_model_file(model_path);
  const Device device = choose_device(options.device).device;
  limit_memory(device, {options.memory_limit});
  state_ = std::make_shared<State>(file, device, options);
}

cv::Mat Predictor::operator()(const cv::Mat& image) const {
  return state_->mask_of(source_of(image, state_->coding(), state_->takes_rgb));
}

cv::Mat Predictor::segment_file(const std::string& path) const {
  return state_->mask_of(source_of(path, state_->coding()));
}

cv::Mat Predictor::probabilities(const cv::Mat& image) const {
  return state_->probabilities_of(source_of(image, state_->coding(), state_->takes_rgb));
}

cv::Mat Predictor::probabilities_of_file(const std::string& path) const {
  return state_->probabilities_of(source_of(path, state_->coding()));
}

const std::vector<std::string>& Predictor::class_names() const { return state_->model.card.class_names; }

cv::Mat read_bgr(const std::string& path) { return three_colors(read_image(path), true); }

}  // namespace dyseg
