#pragma once

#include <string>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/palette.h>
#include <dyseg/data/planes/pixel_source.h>

namespace dyseg {

/// A small copy of an image, its label and a prediction, taken band by band so that none of them is held whole.
class Preview {
 public:
  explicit Preview(Size2 whole);

  /// `label` and `prediction` are the band's 16-bit ids.
  void add(const Box& band, PixelSource& pixels, const cv::Mat& label, const cv::Mat& prediction);

  /// JPEG.
  std::string image() const;
  /// PNG. Ignored pixels are white.
  std::string label(const Palette& palette, int64_t ignore_index) const;
  /// PNG.
  std::string prediction(const Palette& palette) const;
  /// JPEG: the image in pale grey, and red where the prediction is wrong.
  std::string errors(int64_t ignore_index) const;

 private:
  Size2 whole_;
  cv::Mat image_, label_, prediction_;
  int rows_done_ = 0;
};

}  // namespace dyseg
