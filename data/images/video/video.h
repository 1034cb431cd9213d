// Videos, through FFmpeg's programs. They run beside dyseg, so decoding and encoding overlap with its work.
#pragma once

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/video/child_process.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {

struct VideoFacts {
  /// Throws DataFault.
  static VideoFacts of(const std::string& path);
  /// What the two programs take together.
  size_t program_bytes() const;

  cv::Size size;            ///< Upright.
  std::string rate;         ///< Frames a second, as a fraction. Where it varies, the mean.
  std::string pixel_shape;  ///< Width over height, as a fraction.
  int64_t stated_frames;    ///< 0 if the file does not say.
};

class VideoReader {
 public:
  VideoReader(const std::string& path, const VideoFacts& facts);
  /// 8-bit RGB, or empty after the last frame. Throws DataFault if the file is damaged.
  cv::Mat next();

 private:
  std::string path_;
  cv::Size size_;
  ChildProcess decoder_;
};

/// An MP4 file without sound, which appears when finish() is called.
class VideoWriter {
 public:
  VideoWriter(const std::string& path, const VideoFacts& like);
  /// Dense 8-bit RGB.
  void write(const cv::Mat& frame);
  void finish();

 private:
  std::string path_;
  OutputFile file_;
  ChildProcess encoder_;
};

}  // namespace dyseg
