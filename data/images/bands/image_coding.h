#pragma once

#include <dyseg/data/images/files/file_part.h>
#include <dyseg/data/images/value_range.h>
#include <dyseg/framework/options.h>

namespace dyseg {

/// How a model's image is put together from files and slices. A data set's config says so, and a model stores it.
struct ImageForm {
  static std::vector<Option> declared();
  /// From options that include those.
  static ImageForm of(const Options& options);
  std::string to_json() const;

  int64_t slices() const { return 2 * neighbors + 1; }
  /// The files of the image that `first` stands for. Only that, if its name lacks the first of the band_files.
  std::vector<std::string> files_of(const std::string& first) const;
  /// If `file` holds an image's later bands, the first file.
  std::optional<std::string> first_file_for(const std::string& file) const;
  /// Its path without what marks the first file, for the names of results.
  std::string unmarked(const std::string& first) const;
  bool operator==(const ImageForm&) const = default;

  std::vector<std::string> band_files = {};
  int64_t neighbors = 0;
  SlicePlane plane = SlicePlane::Axial;
  bool standardizes = false;
};

/// Of each band of a whole file or volume, where it has data.
class BandMoments {
 public:
  void add(const cv::Mat& pixels, const cv::Mat& missing);
  /// Float, with a mean of 0 and a deviation of 1.
  cv::Mat standardized(const cv::Mat& pixels) const;

 private:
  double count_ = 0;
  std::vector<double> origins_, sums_, squares_;  // About a first value, so that a large mean cancels no digits.
};

/// How a model wants its images.
struct ImageCoding {
  /// Of one slice.
  int64_t bands() const { return channels / form.slices(); }
  /// The slice itself, without its neighbours.
  cv::Mat shown(const cv::Mat& image) const;

  int64_t channels = 3;
  ValueRange range = {};  ///< For each of those.
  ImageForm form = {};
};

/// As one image, which is float unless all are 8-bit.
cv::Mat joined_bands(std::vector<cv::Mat> parts);

/// Slices in memory, as a model sees them.
class HeldStack {
 public:
  explicit HeldStack(ImageCoding coding) : coding_(std::move(coding)) {}

  /// In its own values, with the coding's bands. `missing` is as missing_pixels() gives it.
  void add(const cv::Mat& pixels, const cv::Mat& missing);
  cv::Mat image(int64_t slice) const;
  const cv::Mat& missing(int64_t slice) const { return slices_.at(slice).second; }

 private:
  ImageCoding coding_;
  std::vector<std::pair<cv::Mat, cv::Mat>> slices_;
  BandMoments moments_;
};

}  // namespace dyseg
