#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/framework/shape.h>

namespace dyseg {

/// The pixels of a label file that store one value, and the class that they have.
struct LabelCount {
  int64_t stored;
  uint32_t id;
  int64_t pixels;
};

/// How a task's labels and masks lie in memory, as 16-bit channels, and in files, as planes side by side. This one has
/// a class id for each pixel.
class LabelLayout {
 public:
  using Colors = std::vector<std::array<uint8_t, 3>>;

  virtual ~LabelLayout() = default;

  /// Differs between layouts that read a file differently.
  virtual std::string name() const { return "ids"; }
  virtual int channels() const { return 1; }
  virtual Shape batch_shape(int64_t images, Size2 size) const { return {images, size.height, size.width}; }
  /// A channel holds the values below this, or else one that is ignored.
  virtual int64_t value_count(int64_t classes) const { return classes; }
  /// That a value in a channel gives its pixel.
  virtual std::optional<uint16_t> class_of(int /*channel*/, uint16_t value) const { return value; }
  /// Whether a label_map can give the classes other ids.
  virtual bool can_renumber() const { return true; }
  /// One id for each pixel, for pictures.
  virtual cv::Mat shown(const cv::Mat& label) const { return label; }

  virtual int stored_planes() const { return 1; }
  virtual cv::Mat from_stored(const cv::Mat& planes, int64_t /*ignore_index*/) const { return planes; }
  /// What from_stored() takes for each pixel of the image.
  virtual int64_t decoding_bytes() const { return 2; }
  /// Of a mask's file.
  virtual Colors stored_colors(const Colors& of_classes) const { return of_classes; }

  // A survey shows each band of a label to the first, and then each stored value to the second.
  virtual void count_band(const cv::Mat& /*label*/, std::vector<int64_t>& /*by_channel*/) const {}
  virtual void count_value(const LabelCount& value, std::vector<int64_t>& /*by_channel*/,
                           std::vector<LabelCount>& counts) const {
    counts.push_back(value);
  }
};

/// Classes that may overlap: each has a channel of 0 and 1. With `adds_background`, files leave out class 0, which the
/// pixels without another class get.
std::shared_ptr<const LabelLayout> overlapping_layout(int classes, bool adds_background = false);

}  // namespace dyseg
