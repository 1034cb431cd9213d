// Writes the forms of image files that dyseg reads but does not write.
#pragma once

#include <string>

#include <opencv2/core.hpp>

#include <dyseg/data/images/color.h>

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
  std::string no_data = {};  ///< GDAL's tag.
  int photometric = 0;       ///< By default grey or RGB.
  bool appends = false;      ///< As a further page.
  std::string description = {};
  float resolution = 0;  ///< Pixels for each unit.
  bool deflates = false;
};
/// Samples are unsigned, signed or float, as the pixels are.
void write_tiff_as(const std::string& path, const cv::Mat& pixels, const TiffForm& form);

/// Only the first page gets the description.
void write_tiff_pages(const std::string& path, const std::vector<cv::Mat>& pages, TiffForm form = {});

struct NiftiForm {
  cv::Matx34d affine = cv::Matx34d::eye();
  int frames = 1;
  bool second_version = false, swapped = false;
  double slope = 1, intercept = 0;
};
/// A plane's columns are the file's first axis. It is compressed if the name ends in .gz.
void write_nifti_as(const std::string& path, const std::vector<cv::Mat>& planes, const NiftiForm& form = {});

/// RGB or RGBA.
void write_webp_as(const std::string& path, const cv::Mat& pixels, bool lossless);

}  // namespace dyseg::test
