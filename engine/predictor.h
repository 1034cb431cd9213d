// Runs a trained model from a program. Link dyseg::predictor.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/engine/jobs.h>

namespace dyseg {

struct PredictorOptions {
  std::string device = "auto";  ///< As --device.
  /// As --memory_limit, in bytes. It is the whole process's, so the newest Predictor's choice holds for all.
  std::optional<size_t> memory_limit = {};
  std::string precision = {};  ///< As --precision. By default the device's, which is fp32 until configure() changes it.
  bool takes_rgb = false;      ///< Colour images are RGB or RGBA, and not in OpenCV's order.
  /// As a job's. A call that is cancelled throws Cancelled.
  std::function<void(const JobProgress&)> on_progress = nullptr;
  std::function<bool()> is_cancelled = nullptr;
};

class Predictor {
 public:
  /// `model_path` is as for `dyseg infer`: a model file, its folder or a save_dir.
  explicit Predictor(const std::string& model_path, const PredictorOptions& options = {});

  /// A class id for each pixel, as CV_16U; with use_multilabel, a channel of 0 and 1 for each class. `image` is grey,
  /// BGR or BGRA, or has the bands of a model that is not for colour. It has 8 or 16 bits, or floats from 0 to 255; for
  /// a model with a value_range, the values that its files had. Where it is NaN or clear, the id is 255, or 65535 of
  /// more classes. Any thread may call; the calls of all Predictors take turns, and each uses all cores.
  cv::Mat operator()(const cv::Mat& image) const;
  /// A mask for each slice of a volume, which are as operator() takes them, and of one size and type.
  std::vector<cv::Mat> segment_stack(const std::vector<cv::Mat>& slices) const;
  /// The mask that `dyseg infer` would write. Of a stack, name one slice: stack.tif#slice=3.
  cv::Mat segment_file(const std::string& path) const;
  /// CV_32F of three axes: classes, height and width. NaN where the image has no data.
  cv::Mat probabilities(const cv::Mat& image) const;
  cv::Mat probabilities_of_file(const std::string& path) const;
  const std::vector<std::string>& class_names() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// An image file as BGR from 0 to 255, for programs that do without OpenCV's imgcodecs. For a model with a value_range,
/// use segment_file().
cv::Mat read_bgr(const std::string& path);

}  // namespace dyseg
