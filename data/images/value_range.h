// From a file's own values to the scale of 0 to 255 on which transforms work.
#pragma once

#include <cfloat>
#include <optional>

#include <opencv2/core/mat.hpp>

#include <dyseg/framework/value.h>

namespace dyseg {

/// The stored values that stand for 0 and 255. Those beyond them are not cut off.
struct ValueRange {
  ValueRange() = default;
  /// From null, [low, high], or a list of such for each band.
  ValueRange(const Value& config, int64_t channels);

  bool empty() const { return low.empty(); }
  std::string to_json() const;
  /// The bands repeat, for each slice of several.
  ValueRange of_bands(int64_t first, int64_t count) const;
  /// Float, unless the pixels are bytes and there is no range. Without one, 16 bits span theirs and floats stay.
  /// Pixels under `missing` get the middle, as padding does.
  cv::Mat apply(const cv::Mat& pixels, const cv::Mat& missing = {}) const;
  bool operator==(const ValueRange&) const = default;

  std::vector<double> low, high;  ///< For each band.
};

/// How float images fill the scale.
struct ScaleUse {
  void add(const cv::Mat& scaled, const cv::Mat& missing);
  void add(const ScaleUse& other);
  /// A warning, if the range does not suit the images.
  std::optional<std::string> misfit(const ValueRange& range) const;

  float lowest = FLT_MAX, highest = -FLT_MAX;
  int64_t samples = 0, outside = 0;
};

/// Programs write float32's ends with too few digits, such as -3.40282e+38, and GDAL takes those for them.
inline bool is_no_data(float sample, float mark) {
  constexpr float kNearTheEnd = 3.4e38F;
  return sample == mark || (mark <= -kNearTheEnd && sample <= -kNearTheEnd) ||
         (mark >= kNearTheEnd && sample >= kNearTheEnd);
}

/// 255 where a pixel has no data: a sample that is not finite, the samples `no_data`, or a clear last band if that
/// `is_alpha`. Empty if there is no such pixel.
cv::Mat missing_pixels(const cv::Mat& stored, const std::vector<double>& no_data, bool is_alpha);
/// Sets every channel of dense 16-bit `ids` there.
void mark_missing(cv::Mat& ids, const cv::Mat& missing, uint16_t id);

}  // namespace dyseg
