#include <stb/stb_image_write.h>

#include <dyseg/data/images/raster_file.h>

namespace dyseg {
namespace {

void append(void* bytes, void* more, int count) {
  static_cast<std::string*>(bytes)->append(static_cast<const char*>(more), count);
}

}  // namespace

std::string to_jpeg(const cv::Mat& rgb) {
  constexpr int kQuality = 85;
  std::string bytes;
  stbi_write_jpg_to_func(append, &bytes, rgb.cols, rgb.rows, 3, rgb.data, kQuality);
  return bytes;
}

std::string to_png(const cv::Mat& rgb) {
  std::string bytes;
  stbi_write_png_to_func(append, &bytes, rgb.cols, rgb.rows, 3, rgb.data, 3 * rgb.cols);
  return bytes;
}

}  // namespace dyseg
