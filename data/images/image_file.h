#pragma once

#include <dyseg/data/images/raster_file.h>
#include <dyseg/data/images/value_range.h>

namespace dyseg {

/// How a model wants its images.
struct ImageCoding {
  int64_t channels = 3;
  ValueRange range = {};
};

/// A file as the image that a model sees, on the scale of 0 to 255. Grey and RGB stand in for each other, and alpha is
/// dropped. Any other difference from the channels is a DataFault.
class ImageReader {
 public:
  ImageReader(const std::string& path, ImageCoding coding);

  const RasterReader& raster() const { return raster_; }
  const ImageCoding& coding() const { return coding_; }
  Size2 size() const { return raster_.size(); }
  int type() const;
  bool may_lack_data() const;
  /// The file's own values, in the wanted channels.
  cv::Mat next_unscaled(int64_t rows);
  cv::Mat next(int64_t rows);
  /// Of the latest rows, as missing_pixels() gives it.
  const cv::Mat& missing() const { return missing_; }
  /// Reads on for that alone, in little memory.
  cv::Mat next_missing(int64_t rows);
  /// What was left out so far, and how to use it.
  std::vector<std::string> remarks() const;

 private:
  cv::Mat next_stored(int64_t rows);

  RasterReader raster_;
  ImageCoding coding_;
  bool drops_alpha_;
  int64_t shaded_pixels_ = 0;
  cv::Mat missing_;
};

/// As an ImageReader turns RGB into one channel.
cv::Mat grey_of(const cv::Mat& rgb);

cv::Mat read_image(const std::string& path, const ImageCoding& coding = {});
/// 8-bit RGB, in the format that the extension names.
void write_image(const std::string& path, const cv::Mat& rgb);
/// A PNG or TIFF, as label_header() describes it.
void write_label(const std::string& path, const cv::Mat& ids, const Palette& palette);

/// 0.6 of the image and 0.4 of the class colour, as 8-bit RGB. Ids beyond the palette are white. Of many bands, the
/// first three show.
cv::Mat overlay(const cv::Mat& image, const cv::Mat& ids, const Palette& palette);

}  // namespace dyseg
