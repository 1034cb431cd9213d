#include <filesystem>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/codecs/codecs.h>
#include <dyseg/data/image_file.h>
#include <dyseg/framework/files.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

enum class Format { Unknown, Png, Jpeg, Bmp, Tiff };

Format format_by_extension(const std::string& path) {
  const std::string extension = lower_case(std::filesystem::path(path).extension().string());
  if (extension == ".png") return Format::Png;
  if (extension == ".jpg" || extension == ".jpeg") return Format::Jpeg;
  if (extension == ".bmp") return Format::Bmp;
  return extension == ".tif" || extension == ".tiff" ? Format::Tiff : Format::Unknown;
}

Format format_by_content(const std::string& path) {
  const std::string head = InputFile(path).head(16);
  if (head.starts_with("\x89PNG")) return Format::Png;
  if (head.starts_with("\xff\xd8")) return Format::Jpeg;
  const bool is_binary = head.find('\0') != std::string::npos;  // A list of files may start with the same letters.
  if (is_binary && head.starts_with("BM")) return Format::Bmp;
  return is_binary && (head.starts_with("II") || head.starts_with("MM")) ? Format::Tiff : Format::Unknown;
}

Raster decode(const std::string& path, Format format) {
  if (format == Format::Unknown) {
    if (InputFile(path).size() == 0) throw InputError("{}: the file is empty", path);
    throw InputError("{}: the file is not a PNG, JPEG, BMP or TIFF image. Convert it to one of them.", path);
  }
  const std::string bytes = format == Format::Tiff ? "" : read_file(path);
  try {
    if (format == Format::Png) return decode_png(bytes);
    if (format == Format::Jpeg) return decode_jpeg(bytes);
    return format == Format::Bmp ? decode_bmp(bytes) : decode_tiff(path);
  } catch (const Error& error) {
    throw InputError("{}: {}", path, error.what());
  }
}

cv::Mat without_alpha(const cv::Mat& pixels) {
  cv::Mat color;
  if (pixels.channels() == 2) cv::extractChannel(pixels, color, 0);
  if (pixels.channels() == 4) cv::cvtColor(pixels, color, cv::COLOR_RGBA2RGB);
  return color.empty() ? pixels : color;
}

cv::Mat to_eight_bit_color(Raster raster) {
  const cv::Mat pixels = without_alpha(raster.pixels);
  if (!raster.palette.empty()) {
    raster.palette.resize(256);
    cv::Mat rgb(pixels.size(), CV_8UC3);
    for (size_t p = 0; p < pixels.total(); ++p)
      std::copy_n(raster.palette[pixels.data[p]].begin(), 3, rgb.data + 3 * p);
    return rgb;
  }
  if (pixels.depth() == CV_8U) return pixels;
  cv::Mat reduced(pixels.size(), CV_8UC(pixels.channels()));
  const auto* samples = pixels.ptr<uint16_t>();
  for (size_t i = 0; i < pixels.total() * pixels.channels(); ++i)
    reduced.data[i] = static_cast<uint8_t>(samples[i] >> 8);
  return reduced;
}

cv::Mat grey_of_equal_channels(const std::string& path, const cv::Mat& rgb) {
  for (int y = 0; y < rgb.rows; ++y) {
    for (int x = 0; x < rgb.cols; ++x) {
      const auto& color = rgb.at<cv::Vec3w>(y, x);
      if (color[0] == color[1] && color[0] == color[2]) continue;
      throw InputError(
          "{}: the label has the colour ({}, {}, {}) at x={}, y={}. Store class ids, as a grey or palette PNG.", path,
          color[0], color[1], color[2], x, y);
    }
  }
  cv::Mat grey;
  cv::extractChannel(rgb, grey, 0);
  return grey;
}

}  // namespace

bool has_image_extension(const std::string& path) { return format_by_extension(path) != Format::Unknown; }
bool has_image_signature(const std::string& path) { return format_by_content(path) != Format::Unknown; }

cv::Mat read_image(const std::string& path, int64_t channels) {
  cv::Mat image = to_eight_bit_color(decode(path, format_by_content(path)));
  if (image.channels() != channels) cv::cvtColor(image, image, channels == 1 ? cv::COLOR_RGB2GRAY : cv::COLOR_GRAY2RGB);
  return image;
}

cv::Mat read_label(const std::string& path) {
  const Format format = format_by_content(path);
  if (format == Format::Jpeg) {
    throw InputError("{}: the label is a JPEG, whose compression changes class ids. Export it again as PNG.", path);
  }
  cv::Mat ids;
  without_alpha(decode(path, format).pixels).convertTo(ids, CV_16U);
  return ids.channels() == 1 ? ids : grey_of_equal_channels(path, ids);
}

void write_image(const std::string& path, const cv::Mat& rgb) {
  const Format format = format_by_extension(path);
  if (format == Format::Unknown) throw InputError("{}: the name must end in .png, .jpg, .bmp or .tif", path);
  OutputFile file(path);
  if (format == Format::Png) file.write(encode_png({rgb}));
  if (format == Format::Jpeg) file.write(encode_jpeg(rgb));
  if (format == Format::Bmp) file.write(encode_bmp(rgb));
  if (format == Format::Tiff) write_tiff(file.temporary_path(), rgb);
  file.commit();
}

void write_label(const std::string& path, const cv::Mat& ids, const Palette& palette) {
  const bool indexed = palette.size() <= 256;
  Raster raster{{}, indexed ? palette : Palette()};
  ids.convertTo(raster.pixels, indexed ? CV_8U : CV_16U);
  write_file(path, encode_png(raster));
}

}  // namespace dyseg
