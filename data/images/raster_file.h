// Image files, told apart by content, and read and written in bands of rows.
#pragma once

#include <string>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/cache/decoded_cache.h>
#include <dyseg/data/images/codecs/codecs.h>
#include <dyseg/data/images/files/file_format.h>
#include <dyseg/data/images/geo/vector_labels.h>
#include <dyseg/data/images/stacks/stack.h>
#include <dyseg/framework/shape.h>

namespace dyseg {

/// How to read a file, beyond what its name says.
struct RasterRequest {
  int64_t wanted_bands = 0;  ///< Pages that may be bands are taken so if that makes this many.
  std::string image = {};    ///< Of a label: the file on whose grid its shapes are burnt.
  ShapeValues shapes = {};
  bool marks_contacts = false;  ///< See marking_contacts().
};

/// The samples of a file or of a FilePart, upright: its EXIF or TIFF orientation is applied. Failures are DataFaults.
class RasterReader {
 public:
  /// Reads only the header.
  explicit RasterReader(std::string name, RasterRequest request = {});

  const std::string& path() const { return name_; }
  const FilePart& part() const { return part_; }
  const Decoder& stored() const { return *decoder_; }
  Size2 size() const;
  /// Null if the file is one plain image.
  std::shared_ptr<const Stack> stack() const;
  /// Of which a window is a part.
  Size2 whole_size() const;
  /// Empty unless the tags describe the image as it is read.
  Georeference georeference() const;
  /// As its metadata gives it. For a GeoTIFF, in metres at its middle.
  Spacing spacing() const;
  /// What it holds while it reads. A file that is interlaced or rotated is held whole.
  size_t working_bytes() const;

  cv::Mat next(int64_t rows);
  /// Before the first row: the file is `count` planes below each other, and is read as if they stood side by side.
  void unstack(int count) { stacked_ = count; }

 private:
  bool streams() const { return decoder_->in_bands && decoder_->orientation == 1 && stacked_ == 1; }
  cv::Mat decode(int rows, int columns);
  /// From row `first` of the whole file, which is the next that the decoder has.
  cv::Mat whole_rows(int first, int count);
  cv::Mat window_rows(int first, int count);
  void cache_or_skip_to_window();

  std::string name_;
  FilePart part_;
  RasterRequest request_;
  std::unique_ptr<Decoder> decoder_;
  cv::Mat whole_;
  std::shared_ptr<const Decoded> cached_;
  int next_row_ = 0, stacked_ = 1;
};

/// Says how two files differ in where they lie, if both know that.
std::optional<std::string> place_difference(const RasterReader& first, const RasterReader& second);
/// The same, or in their sizes or their numbers of slices.
std::optional<std::string> grid_difference(const RasterReader& first, const RasterReader& second);

/// Writes the format that the extension names. The file appears when finish() is called.
class RasterWriter {
 public:
  RasterWriter(const std::string& path, const RasterHeader& header);
  /// A file like that stack, which takes the rows of all its slices in turn.
  RasterWriter(const std::string& path, const RasterHeader& header, const Stack& like);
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
