#include <mutex>
#include <set>

#include <opencv2/core.hpp>

#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/path_check.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/framework/backend/device_state.h>
#include <dyseg/framework/ranks/machine_share.h>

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
cv::Mat as_model_input(const cv::Mat& image, int64_t channels) {
  if (image.empty() || image.dims != 2) throw InputError("Predictor: the image is empty, or has more than two axes");
  if (image.depth() != CV_8U && image.depth() != CV_16U && image.depth() != CV_32F)
    throw InputError("Predictor: the image is {}. Convert it to CV_8U, CV_16U or CV_32F.",
                     cv::typeToString(image.type()));
  const bool is_picture = channels == 3 && (image.channels() == 1 || image.channels() == 3 || image.channels() == 4);
  if (!is_picture && image.channels() != channels)
    throw InputError("Predictor: the image has {} channels, but the model takes {}", image.channels(), channels);
  cv::Mat pixels = is_picture ? swap_red_and_blue(image) : image.clone();
  if (pixels.depth() == CV_16U) pixels.convertTo(pixels, CV_32F, 1.0 / 257);
  return pixels;
}

class MaskFiller : public Receiver {
 public:
  explicit MaskFiller(cv::Mat mask) : mask_(std::move(mask)) {}
  void take(const Box& box, const Tensor& labels, const Tensor& /*logits*/) override {
    copy_labels(labels, mask_(to_cv(box)));
  }

 private:
  cv::Mat mask_;
};

/// Only once, because the check changes the options of a device that an earlier Predictor may be using.
void tune_once(Device device) {
  static std::mutex mutex;
  static std::set<Device> tuned;
  const std::lock_guard lock(mutex);
  if (!tuned.insert(device).second) return;
  const ComputeOptions plain = options_of(device);
  if (plain.path != GpuPath::Plain) return;
  ComputeOptions wanted = plain;
  wanted.path = GpuPath::Graphs;
  if (passes_path_check(device, wanted)) configure(device, wanted);
}

Device start_device(const PredictorOptions& options) {
  const Device device = choose_device(options.device).device;
  limit_memory(device, {options.memory_limit});
  if (device != Device::cpu()) tune_once(device);
  return device;
}

}  // namespace

struct Predictor::State {
  explicit State(Model loaded) : model(std::move(loaded)), segmenter(model, InferenceOptions(model.card.test_config)) {}

  Model model;
  Segmenter segmenter;
  std::mutex turn;  // Plans assume that one image has the memory to itself.
};

Predictor::Predictor(const std::string& model_path, const PredictorOptions& options)
    : state_(std::make_shared<State>(load_model(find_model_file(model_path), nullptr, start_device(options)))) {}

cv::Mat Predictor::operator()(const cv::Mat& image) const {
  const std::lock_guard lock(state_->turn);
  const ThreadsWithinQuota threads;
  const cv::Mat pixels = as_model_input(image, state_->model.network->in_channels());
  cv::Mat mask(image.size(), CV_16U, cv::Scalar(0));
  state_->segmenter.segment({"the image", {plane_of(pixels), pixels.type()}, pixels},
                            [&] { return std::make_unique<MaskFiller>(mask); });
  return mask;
}

const std::vector<std::string>& Predictor::class_names() const { return state_->model.card.class_names; }

cv::Mat read_bgr(const std::string& path) { return swap_red_and_blue(read_image(path)); }

}  // namespace dyseg
