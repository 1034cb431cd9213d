#pragma once

#include <dyseg/data/images/bands/file_bands.h>
#include <dyseg/data/images/bands/image_coding.h>

namespace dyseg {

/// What a name stands for, as the image that a model sees, on the scale of 0 to 255: the bands of all its files, for
/// the slice and its neighbours. Failures are DataFaults.
class ImageReader {
 public:
  ImageReader(const std::string& name, ImageCoding coding);

  /// Of the first file's own slice.
  const RasterReader& raster() const { return parts_[own_slice_].raster(); }
  const ImageCoding& coding() const { return coding_; }
  Size2 size() const { return raster().size(); }
  int type() const;
  bool may_lack_data() const;
  /// What its decoders hold.
  size_t working_bytes() const;
  /// What next() takes for each pixel.
  size_t pixel_bytes() const;

  /// The files' own values, in the wanted channels.
  cv::Mat next_unscaled(int64_t rows) { return next_bands(rows, false); }
  cv::Mat next(int64_t rows) { return next_bands(rows, true); }
  /// Of the latest rows, as missing_pixels() gives it.
  const cv::Mat& missing() const { return missing_; }
  /// Reads on for that alone, in little memory.
  cv::Mat next_missing(int64_t rows);
  /// What was left out so far, and how to use it.
  std::vector<std::string> remarks() const;

 private:
  void require_one_grid() const;
  cv::Mat next_bands(int64_t rows, bool scales);
  void gather_missing();

  ImageCoding coding_;
  std::vector<FileBands> parts_;  // By slice, then by file.
  size_t files_, own_slice_;
  bool lacks_neighbors_;
  std::vector<BandMoments> moments_;  // By file.
  cv::Mat missing_;
};

/// The slices of the image that `name` stands for. Null if it is one plain image.
std::shared_ptr<const Stack> stack_of(const std::string& name, const ImageCoding& coding);

cv::Mat read_image(const std::string& path, const ImageCoding& coding = {});
/// 8-bit RGB, in the format that the extension names.
void write_image(const std::string& path, const cv::Mat& rgb);
/// A PNG or TIFF, as label_header() describes it.
void write_label(const std::string& path, const cv::Mat& ids, const Palette& palette);

/// 0.6 of the image and 0.4 of the class colour, as 8-bit RGB. Ids beyond the palette are white. Of many bands, the
/// first three show.
cv::Mat overlay(const cv::Mat& image, const cv::Mat& ids, const Palette& palette);

}  // namespace dyseg
