#pragma once

#include <dyseg/data/images/raster_file.h>

namespace dyseg {

/// One file's share of an image, in its own values. Grey and RGB stand in for each other, and alpha is dropped.
class FileBands {
 public:
  /// With no `bands`, it gives those that the file has. Any other difference from them is a DataFault.
  FileBands(const std::string& name, std::optional<int64_t> bands);

  const RasterReader& raster() const { return raster_; }
  int bands() const { return bands_; }
  int depth() const { return CV_MAT_DEPTH(raster_.stored().header.type); }
  bool may_lack_data() const;

  cv::Mat next(int64_t rows);
  /// Of the latest rows, as missing_pixels() gives it.
  const cv::Mat& missing() const { return missing_; }
  std::vector<std::string> remarks() const;

 private:
  RasterReader raster_;
  int bands_;
  bool drops_alpha_;
  int64_t shaded_pixels_ = 0;
  cv::Mat missing_;
};

/// As FileBands turns RGB into one channel.
cv::Mat grey_of(const cv::Mat& rgb);

}  // namespace dyseg
