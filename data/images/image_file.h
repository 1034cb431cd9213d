#pragma once

#include <dyseg/data/images/raster_file.h>

namespace dyseg {

/// A file as the image that a model sees: values from 0 to 255, which are float if the file has 16 bits. Grey and RGB
/// stand in for each other, and alpha is dropped. Any other difference from `channels` is a DataFault.
class ImageReader {
 public:
  ImageReader(const std::string& path, int64_t channels);

  const RasterReader& raster() const { return raster_; }
  Size2 size() const { return raster_.size(); }
  int type() const;
  cv::Mat next(int64_t rows);

 private:
  cv::Mat without_alpha(const cv::Mat& pixels) const;

  RasterReader raster_;
  int channels_;
  bool drops_alpha_;
};

cv::Mat read_image(const std::string& path, int64_t channels = 3);
/// 8-bit RGB, in the format that the extension names.
void write_image(const std::string& path, const cv::Mat& rgb);
/// A PNG or TIFF, as label_header() describes it.
void write_label(const std::string& path, const cv::Mat& ids, const Palette& palette);

/// 0.6 of the image and 0.4 of the class colour, as 8-bit RGB. Ids beyond the palette are white. Of many bands, the
/// first three show.
cv::Mat overlay(const cv::Mat& image, const cv::Mat& ids, const Palette& palette);

}  // namespace dyseg
