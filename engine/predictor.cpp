#include <opencv2/core.hpp>

#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/support/log.h>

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

/// In the model's bands, as a file's would be.
void add_slice(HeldStack& stack, const cv::Mat& image, const ImageCoding& coding, bool is_rgb) {
  const int64_t channels = coding.bands();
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
  if (!pixels.isContinuous()) pixels = pixels.clone();
  const auto has_fractions = [&] { return cv::countNonZero((pixels.reshape(1) > 0) & (pixels.reshape(1) < 1)) > 0; };
  if (image.depth() == CV_32F && coding.range.empty() && cv::countNonZero(cv::abs(pixels.reshape(1)) > 1) == 0 &&
      has_fractions())
    throw InputError("the image's floats are at most 1, but the model takes them from 0 to 255. Multiply them by 255.");
  stack.add(pixels, missing);
}

Source source_of(const HeldStack& stack, int64_t slice) {
  const cv::Mat pixels = stack.image(slice);
  return {{"the image", {plane_of(pixels), pixels.type()}, pixels}, stack.missing(slice)};
}

Source source_of(const cv::Mat& image, const ImageCoding& coding, bool is_rgb) {
  if (coding.form.neighbors > 0)
    throw InputError(
        "the model looks at neighbouring slices, so give it the whole volume: by segment_stack(), or in Python "
        "predict_stack()");
  HeldStack stack(coding);
  add_slice(stack, image, coding, is_rgb);
  return source_of(stack, 0);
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

/// Hands each box's prediction to a function.
class Filler : public Receiver {
 public:
  using Fill = std::function<void(const cv::Rect& box, const Task::Prediction& prediction)>;

  Filler(const Task& task, bool wants_logits, const Fill& fill)
      : task_(task), wants_logits_(wants_logits), fill_(fill) {}
  bool wants_logits() const override { return wants_logits_; }
  void take(const Box& box, const Tensor& labels, const Tensor& logits) override {
    fill_(to_cv(box), task_.unstacked(labels, logits));
  }

 private:
  const Task& task_;
  bool wants_logits_;
  const Fill& fill_;
};

/// What the program has configure()d holds, unless the Predictor is told otherwise. But the plain path is only a
/// default.
JobOptions job_options_of(const PredictorOptions& given) {
  const ComputeOptions own = options_of(choose_device(given.device).device);
  return {.device = given.device,
          .precision = given.precision.empty() ? name_of(own.precision) : given.precision,
          .gpu_path = own.path == GpuPath::Eager ? "eager" : "tuned",
          .threads = threads_within_quota(),
          .memory_limit = given.memory_limit,
          .deterministic = own.deterministic,
          .autotune = own.autotune && !own.deterministic,
          .on_progress = given.on_progress,
          .is_cancelled = given.is_cancelled};
}

}  // namespace

struct Predictor::State {
  /// A Job with `given` has loaded the model, and still holds the device's options.
  State(JobOptions given, Model loaded, bool is_rgb)
      : job_options(std::move(given)),
        takes_rgb(is_rgb),
        model(std::move(loaded)),
        compute(options_of(model.device)),
        segmenter(model, InferenceOptions(model.card.test_config)) {}

  ImageCoding coding() const { return model.image_coding(); }

  void run(const ImageJob& image, bool wants_logits, const Filler::Fill& fill) {
    Job job(job_options);
    job.go_on_with(model.device, compute);
    segmenter.segment(image, [&] { return std::make_unique<Filler>(*model.task, wants_logits, fill); });
  }

  cv::Mat mask_of(const Source& source) {
    const Task& task = *model.task;
    cv::Mat mask(to_cv(source.job.facts.size), CV_16UC(task.layout().channels()));
    run(source.job, !task.needs_only_largest(),
        [&](const cv::Rect& box, const Task::Prediction& prediction) { task.decode(prediction, mask(box)); });
    mark_missing(mask, source.missing, no_data_id(task.layout().value_count(task.classes())));
    return mask;
  }

  cv::Mat probabilities_of(const Source& source) {
    const cv::Size size = to_cv(source.job.facts.size);
    const auto classes = static_cast<int>(model.task->classes());
    const cv::Mat planes(std::vector{classes, size.height, size.width}, CV_32F);
    run(source.job, true, [&](const cv::Rect& box, const Task::Prediction& prediction) {
      std::vector<float> values = model.task->probabilities(prediction).to_vector();
      for (int c = 0; c < classes; ++c)
        cv::Mat(box.size(), CV_32F, &values[static_cast<size_t>(c) * box.area()]).copyTo(plane_in(planes, c)(box));
    });
    for (int c = 0; c < classes && !source.missing.empty(); ++c) plane_in(planes, c).setTo(NAN, source.missing);
    return planes;
  }

  JobOptions job_options;
  bool takes_rgb;
  Model model;
  ComputeOptions compute;
  Segmenter segmenter;
};

Predictor::Predictor(const std::string& model_path, const PredictorOptions& options) {
  const auto turn = take_turn();
  const std::vector<std::string> files = find_model_files(model_path);
  const JobOptions job_options = job_options_of(options);
  Job job(job_options);
  state_ = std::make_shared<State>(job_options, job.load(files, job.start_device()), options.takes_rgb);
}

cv::Mat Predictor::operator()(const cv::Mat& image) const {
  return state_->mask_of(source_of(image, state_->coding(), state_->takes_rgb));
}

std::vector<cv::Mat> Predictor::segment_stack(const std::vector<cv::Mat>& slices) const {
  HeldStack stack(state_->coding());
  for (const cv::Mat& slice : slices) {
    if (slice.size != slices[0].size || slice.type() != slices[0].type())
      throw InputError("Predictor: the slices differ in size or type");
    add_slice(stack, slice, state_->coding(), state_->takes_rgb);
  }
  std::vector<cv::Mat> masks(slices.size());
  for (int64_t z = 0; z < std::ssize(masks); ++z) masks[z] = state_->mask_of(source_of(stack, z));
  return masks;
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
