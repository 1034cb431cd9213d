// A decoder and an encoder for each file format, which work in bands of rows. They throw Error with the cause; the
// caller adds the file's name. libpng and libjpeg report errors through callbacks that must not return. Ours throw,
// which unwinds their C frames.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/color.h>
#include <dyseg/data/images/geo/map_frame.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {

/// The samples as the file stores them.
struct RasterHeader {
  cv::Size size;
  int type = CV_8U;      ///< 8 or 16 bits unsigned, or else float, with a channel for each band.
  Palette palette = {};  ///< If not empty, the samples are indices into it.
  Georeference georeference = {};
  std::vector<double> no_data =
      {};  ///< The samples of a pixel that is marked as missing or clear: one for all bands, or one each.
};

class Decoder {
 public:
  /// Programs write a TIFF's fourth band as alpha, whatever it holds. A Mask is no band of the file.
  enum class Alpha { None, Certain, Claimed, Mask };

  virtual ~Decoder() = default;
  /// Fills `rows` with the next ones. Opening a decoder allocates nothing that grows with the image.
  virtual void read(cv::Mat& rows) = 0;
  /// Before the first row, and only if it `seeks`: read() then gives the rows of that window.
  virtual void narrow_to(const cv::Rect& /*window*/) {}

  RasterHeader header;
  Alpha alpha = Alpha::None;  ///< Of the last band.
  int orientation = 1;        ///< EXIF's number.
  bool in_bands = true;       ///< If not, read() must be given all rows at once.
  bool seeks = false;         ///< A window costs about what it covers.
  bool lossy = false;
  size_t working_bytes = 0;          ///< What it holds while it reads.
  std::vector<std::string> remarks;  ///< What the file holds besides, and how to use it.
};

constexpr const char* kFurtherFrames = "Only the first frame of an animation is read. Save each as a file of its own.";

class Encoder {
 public:
  virtual ~Encoder() = default;
  virtual void write(const cv::Mat& rows) = 0;
  virtual void finish() = 0;
};

/// Refuses a size past the limits, or one whose `stored_bits` a pixel no compression could fit into the file.
void check_image_size(int64_t width, int64_t height, int64_t stored_bits, uint64_t file_bytes, int64_t best_ratio);
/// 1 if `exif`, which starts with a TIFF header, does not say.
int exif_orientation(std::string_view exif);

std::unique_ptr<Decoder> open_png(const std::string& path);
std::unique_ptr<Decoder> open_jpeg(const std::string& path);
std::unique_ptr<Decoder> open_bmp(const std::string& path);
std::unique_ptr<Decoder> open_webp(const std::string& path);
/// Its first page.
std::unique_ptr<Decoder> open_tiff(const std::string& path);

/// From a mask that numbers its objects: 0 for the background, 1 for an object, and 2 where it is near another.
std::unique_ptr<Decoder> marking_contacts(std::unique_ptr<Decoder> numbers);
constexpr int kContactClass = 2, kContactReach = 2;

// All take 8-bit RGB. PNG and TIFF also take one channel: indexed, or grey of 8 or 16 bits,
// and then a value for no data.
std::unique_ptr<Encoder> start_png(OutputFile& file, const RasterHeader& header);
std::unique_ptr<Encoder> start_jpeg(OutputFile& file, const RasterHeader& header);
std::unique_ptr<Encoder> start_bmp(OutputFile& file, const RasterHeader& header);
std::unique_ptr<Encoder> start_tiff(OutputFile& file, const RasterHeader& header);

}  // namespace dyseg
