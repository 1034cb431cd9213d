#pragma once

#include <vector>

#include <dyseg/data/transform.h>
#include <dyseg/engine/model_file.h>

namespace dyseg {

/// A config's `test_config`.
struct InferenceOptions {
  InferenceOptions() = default;
  explicit InferenceOptions(const Value& test_config);

  bool is_slide = false;
  Size2 crop_size, stride;
  std::vector<double> scales{1.0};
  bool flip_horizontal = false;
  bool flip_vertical = false;
};

/// Where the windows along one axis start. The last one is shifted back, never padded.
std::vector<int64_t> window_starts(int64_t extent, int64_t crop, int64_t stride);

/// Logits [1, classes, H, W] at the size that the sample had before its transforms. The network must be in evaluation
/// mode.
Logits predict_logits(const Model& model, const Sample& sample, const InferenceOptions& options);

/// 16-bit class ids, from logits [1, classes, H, W].
cv::Mat to_class_ids(const Logits& logits);

}  // namespace dyseg
