// Writes the forms of image files that dyseg reads but does not write.
#pragma once

#include <string>

#include <opencv2/core.hpp>

#include <dyseg/data/images/palette.h>

namespace dyseg::test {

struct PngForm {
  int bits = 8;
  bool interlaced = false;
  Palette palette = {};
};
/// Grey, grey and alpha, RGB or RGBA, by the channels.
void write_png_as(const std::string& path, const cv::Mat& pixels, const PngForm& form);

struct JpegForm {
  bool progressive = false;
  int orientation = 1;
};
/// Grey, RGB or Adobe's CMYK, by the channels.
void write_jpeg_as(const std::string& path, const cv::Mat& pixels, const JpegForm& form);

struct TiffForm {
  int tile = 0;  ///< 0 for strips.
  bool planar = false, alpha = false, big = false;
  int orientation = 1;
};
void write_tiff_as(const std::string& path, const cv::Mat& pixels, const TiffForm& form);

}  // namespace dyseg::test
