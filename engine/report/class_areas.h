#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/geo/map_frame.h>
#include <dyseg/data/labels.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {

/// One image's areas, in whole numbers that ranks can sum: only one rank's are not 0.
class AreaCounts {
 public:
  static size_t size_for(size_t classes) { return 2 * classes + 2; }
  explicit AreaCounts(std::span<int64_t> numbers) : numbers_(numbers), classes_(numbers.size() / 2 - 1) {}

  void clear() const { std::ranges::fill(numbers_, 0); }
  /// `ids` start at row `top`. Pixels without data count nowhere.
  void add(const cv::Mat& ids, const LabelLayout& layout, int64_t top, const std::optional<MapFrame>& frame) const;

  int64_t pixels(size_t id) const { return numbers_[id]; }
  int64_t pixels_with_data() const { return numbers_[2 * classes_]; }
  std::optional<double> square_metres(size_t id) const;

 private:
  std::span<int64_t> numbers_;
  size_t classes_;
};

/// A table with a row for each image and class, in which no name can act as a spreadsheet's formula.
class ClassAreas {
 public:
  ClassAreas(const std::string& path, std::vector<std::string> class_names, bool with_ground_areas);

  void add(const std::string& image, const AreaCounts& counts);
  void finish() { file_.commit(); }

 private:
  OutputFile file_;
  std::vector<std::string> class_names_;
  bool with_ground_areas_;
};

}  // namespace dyseg
