// Image files, told apart by content, and read and written in bands of rows.
#pragma once

#include <string>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/codecs/codecs.h>
#include <dyseg/data/images/fault.h>
#include <dyseg/framework/shape.h>

namespace dyseg {

constexpr const char* kImageFormats = "PNG, JPEG, BMP, TIFF or WebP";

bool has_image_extension(const std::string& path);
bool can_write_image(const std::string& path);
/// ".png", or "" if the bytes are no image.
std::string extension_for(std::string_view bytes);
bool has_image_signature(const std::string& path);
/// For a video, a volume or another kind of image: what the file is, and what to do. Otherwise empty.
std::string other_format_of(const std::string& path);

/// A file's samples, upright: its EXIF or TIFF orientation is applied. Failures are DataFaults.
class RasterReader {
 public:
  /// Reads only the header. A TIFF's pages become bands if that makes `wanted_bands`.
  explicit RasterReader(std::string path, int64_t wanted_bands = 0);

  const std::string& path() const { return path_; }
  const Decoder& stored() const { return *decoder_; }
  Size2 size() const;
  /// What it holds while it reads. A file that is interlaced or rotated is held whole.
  size_t working_bytes() const;
  cv::Mat next(int64_t rows);
  /// Before the first row: the file is `count` planes below each other, and is read as if they stood side by side.
  void unstack(int count) { stacked_ = count; }

 private:
  bool streams() const { return decoder_->in_bands && decoder_->orientation == 1 && stacked_ == 1; }

  std::string path_;
  std::unique_ptr<Decoder> decoder_;
  cv::Mat whole_;
  int next_row_ = 0, stacked_ = 1;
};

/// Writes the format that the extension names. The file appears when finish() is called.
class RasterWriter {
 public:
  RasterWriter(const std::string& path, const RasterHeader& header);
  /// They are converted to the header's depth.
  void write(const cv::Mat& rows);
  void finish();

 private:
  std::string path_;
  int depth_;
  OutputFile file_;
  std::unique_ptr<Encoder> encoder_;
};

/// For class ids: indexed, or 16-bit grey if the palette has over 256 colours.
RasterHeader label_header(cv::Size size, const Palette& palette);
/// What a mask holds where its image has no data.
uint16_t no_data_id(int64_t classes);
RasterHeader label_header_with_no_data(cv::Size size, const Palette& palette);

// The bytes of an image file, from a small, dense 8-bit RGB image.

std::string to_jpeg(const cv::Mat& rgb);
std::string to_png(const cv::Mat& rgb);

}  // namespace dyseg
