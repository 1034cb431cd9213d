// One decoder and one encoder per file format. They throw Error with the cause; the caller adds the file's name.
// libpng and libjpeg report errors through callbacks that must not return. Ours throw, which unwinds their C frames.
#pragma once

#include <string>
#include <string_view>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/palette.h>
#include <dyseg/framework/error.h>

namespace dyseg {

/// The samples as the file stores them: 8 or 16 bits; grey, grey and alpha, RGB or RGBA.
struct Raster {
  cv::Mat pixels;
  Palette palette = {};  ///< If not empty, the pixels are indices into it.
};

inline void check_image_size(int64_t width, int64_t height) {
  constexpr int64_t kMostPixels = int64_t{1} << 29;
  if (width <= 0 || height <= 0 || width > kMostPixels / height) {
    throw Error("its size is {} x {}, but an image must have from 1 to {} pixels", width, height, kMostPixels);
  }
}

Raster decode_png(std::string_view bytes);
Raster decode_jpeg(std::string_view bytes);
Raster decode_bmp(std::string_view bytes);
Raster decode_tiff(const std::string& path);

/// 8-bit grey, indexed or RGB, or 16-bit grey.
std::string encode_png(const Raster& raster);
// These take 8-bit RGB.
std::string encode_jpeg(const cv::Mat& rgb);
std::string encode_bmp(const cv::Mat& rgb);
void write_tiff(const std::string& path, const cv::Mat& rgb);

}  // namespace dyseg
