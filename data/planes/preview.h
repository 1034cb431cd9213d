#pragma once

#include <string>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/color.h>
#include <dyseg/data/planes/pixel_source.h>

namespace dyseg {

/// Averages a row of pixels into `small`.
void shrink_row(const cv::Mat& row, const cv::Mat& small);

/// A small copy of an image, its label and a prediction, taken in parts so that none of them is held whole. The last
/// two stay on their device until the pictures are asked for.
class Preview {
 public:
  struct Pictures {
    std::string image;       ///< JPEG.
    std::string label;       ///< PNG. Ignored pixels are white.
    std::string prediction;  ///< PNG.
    std::string errors;      ///< JPEG: the image in pale grey, and red where the prediction is wrong.
  };

  static constexpr int64_t kLongestSide = 480;
  static constexpr size_t kMostTensorBytes = 2 * kLongestSide * kLongestSide * sizeof(int32_t);

  Preview(Size2 whole, Device device);

  void add_labels(const Box& box, const Tensor& label, const Tensor& prediction) const;
  /// From the top down.
  void add_pixels(const Box& band, PixelSource& pixels, const ImageCoding& coding);
  Pictures pictures(const Palette& palette, int64_t ignore_index) const;

 private:
  Size2 whole_;
  cv::Mat image_;
  Tensor label_, prediction_;
  int rows_done_ = 0;
};

}  // namespace dyseg
