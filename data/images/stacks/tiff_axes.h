// What a TIFF's description says of its pages, as ImageJ, OME and tifffile write it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <dyseg/data/images/stacks/stack.h>

namespace dyseg {

struct TiffAxes {
  static constexpr size_t kMostTextBytes = 32 << 20;
  enum class Dialect { None, ImageJ, Ome, Tifffile };

  /// `samples` are the bands of each page. Throws Error if the text is in a dialect, but makes no sense.
  static TiffAxes parse(const std::string& description, int64_t samples);
  /// For a result with one page for each slice, in the order of a Stack.
  std::string describe_result(const RasterHeader& header) const;

  int64_t planes() const { return channels * depth * frames; }
  /// The page that holds a channel of a slice.
  int64_t page_of(int64_t slice, int64_t channel) const;
  /// From the file's resolution tags, in pixels for each unit.
  Spacing spacing(double x_resolution, double y_resolution) const;

  Dialect dialect = Dialect::None;
  int64_t channels = 1, depth = 1, frames = 1;
  std::string order = "CZT";        ///< From the axis that changes with every page.
  std::vector<int64_t> pages = {};  ///< Of each plane in that order, if the file lists them.
  bool is_partial = false;          ///< The text also speaks of other images, or of planes in other files.
  std::map<std::string, std::string> scales = {};  ///< Sizes, intervals and their units, in the dialect's words.
};

}  // namespace dyseg
