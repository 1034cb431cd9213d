#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/framework/random.h>
#include <dyseg/framework/tensor.h>
#include <dyseg/framework/value.h>

namespace dyseg {

/// A change of geometry that evaluation takes back, on the logits.
struct SizeChange {
  enum class Kind { Resized, Padded };
  Kind kind;
  Size2 before;
};

struct Sample {
  cv::Mat image;       ///< RGB or grey: 8-bit, or float once a transform needs fractions.
  cv::Mat label = {};  ///< 16-bit class ids, or empty.
  std::vector<SizeChange> changes = {};
  bool fractions_matter = true;  ///< False while the next transform that reads values would truncate them anyway.
};

inline Size2 plane_of(const cv::Mat& pixels) { return {pixels.rows, pixels.cols}; }
cv::Mat as_float(const cv::Mat& image);
/// [N, C, H, W] on the CPU, from images of one size: uint8 if they all are, else float.
Tensor stack_images(const std::vector<cv::Mat>& images);

/// (x / 255 - mean) / deviation, with a value for each channel.
struct Normalization {
  std::vector<float> mean, deviation;
};

class Transform {
 public:
  static constexpr const char* kKind = "transform";

  virtual ~Transform() = default;
  /// Called from several threads. It replaces the sample's matrices and never writes into them.
  virtual void apply(Sample& sample, RandomStream& random) const = 0;
  /// True of augmentations, which would make evaluation random.
  virtual bool training_only() const { return false; }

  enum class Reads { Nothing, WholeNumbers, Fractions };
  /// How much of a pixel's value it looks at. One that only moves pixels reads nothing.
  virtual Reads reads() const { return Reads::Fractions; }
  /// If that is all it does.
  virtual std::optional<Normalization> as_normalization(int64_t /*channels*/) const { return std::nullopt; }
};

/// A config's list of transforms.
class Transforms {
 public:
  explicit Transforms(const Value& list);
  /// Throws InputError if one of them is for training only.
  void require_fit_for_evaluation() const;
  /// The config of those that are not for training only.
  Value evaluation_part() const;
  void apply(Sample& sample, RandomKey key) const;
  /// As apply(), but a normalization at the end is left to the caller, who can send 8-bit pixels to the device.
  void apply_before_normalization(Sample& sample, RandomKey key) const;
  std::optional<Normalization> final_normalization(int64_t channels) const;

 private:
  void apply_first(size_t count, Sample& sample, RandomKey key) const;

  Value config_;
  std::vector<std::shared_ptr<Transform>> steps_;
};

}  // namespace dyseg
