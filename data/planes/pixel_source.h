#pragma once

#include <deque>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/planes/spool.h>

namespace dyseg {

/// Gives any box of an image. Of a file it keeps a window of rows, which suits reading from the top down. If a reader
/// comes back for rows that have left the window, the file is spooled to disk; without a disk, it is decoded again.
class PixelSource {
 public:
  explicit PixelSource(const cv::Mat& image);
  PixelSource(const std::string& path, const ImageCoding& coding, size_t window_bytes, std::string spill_dir);

  Size2 size() const { return size_; }
  int type() const { return type_; }
  /// Into `pixels`, which is dense and of the box's size.
  void read(const Box& box, const cv::Mat& pixels);
  cv::Mat read(const Box& box);

 private:
  void restart();
  void spool_if_possible();

  std::unique_ptr<ImageReader> reader_;
  Size2 size_;
  int type_;
  std::string spill_dir_;
  int64_t strip_rows_, most_strips_;
  std::deque<cv::Mat> strips_;
  int64_t first_strip_ = 0;
  std::optional<Spool> spool_;
};

}  // namespace dyseg
