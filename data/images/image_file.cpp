#include <numeric>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/color.h>
#include <dyseg/data/images/image_file.h>

namespace dyseg {
namespace {

void write_whole(const std::string& path, const RasterHeader& header, const cv::Mat& pixels) {
  RasterWriter writer(path, header);
  writer.write(pixels);
  writer.finish();
}

}  // namespace

ImageReader::ImageReader(const std::string& path, int64_t channels)
    : raster_(path), channels_(static_cast<int>(channels)) {
  const int bands = CV_MAT_CN(raster_.stored().header.type);
  drops_alpha_ = raster_.stored().alpha != Decoder::Alpha::None && bands != channels;
  const int kept = bands - (drops_alpha_ ? 1 : 0);
  const auto is_picture = [](int64_t count) { return count == 1 || count == 3; };
  if (kept != channels && !(is_picture(kept) && is_picture(channels))) {
    throw DataFault(fault::kBands, fmt::format("{}: it has {} bands, but img_channels is {}", path, bands, channels));
  }
}

int ImageReader::type() const {
  return CV_MAKETYPE(CV_MAT_DEPTH(raster_.stored().header.type) == CV_8U ? CV_8U : CV_32F, channels_);
}

cv::Mat ImageReader::without_alpha(const cv::Mat& pixels) const {
  std::vector<cv::Mat> bands;
  cv::split(pixels, bands);
  const double opaque = pixels.depth() == CV_8U ? 255 : 65535;
  if (raster_.stored().alpha == Decoder::Alpha::Claimed &&
      cv::countNonZero((bands.back() != 0) & (bands.back() != opaque)) > 0) {
    throw DataFault(
        fault::kBands,
        fmt::format("{}: the last of its {} bands is marked as alpha but holds data, and img_channels is {}",
                    raster_.path(), bands.size(), channels_));
  }
  bands.pop_back();
  cv::Mat rest;
  cv::merge(bands, rest);
  return rest;
}

cv::Mat ImageReader::next(int64_t rows) {
  cv::Mat pixels = raster_.next(rows);
  if (drops_alpha_) pixels = without_alpha(pixels);
  if (const Palette& palette = raster_.stored().header.palette; !palette.empty()) pixels = colors_of(pixels, palette);
  if (pixels.channels() != channels_)
    cv::cvtColor(pixels, pixels, channels_ == 1 ? cv::COLOR_RGB2GRAY : cv::COLOR_GRAY2RGB);
  if (pixels.depth() == CV_8U) return pixels;
  cv::Mat scaled(pixels.size(), type());
  const auto* samples = pixels.ptr<uint16_t>();
  std::transform(samples, samples + pixels.total() * channels_, scaled.ptr<float>(), [](float v) { return v / 257; });
  return scaled;
}

cv::Mat read_image(const std::string& path, int64_t channels) {
  ImageReader reader(path, channels);
  return reader.next(reader.size().height);
}

void write_image(const std::string& path, const cv::Mat& rgb) { write_whole(path, {rgb.size(), CV_8UC3}, rgb); }

void write_label(const std::string& path, const cv::Mat& ids, const Palette& palette) {
  write_whole(path, label_header(ids.size(), palette), ids);
}

cv::Mat overlay(const cv::Mat& image, const cv::Mat& ids, const Palette& palette) {
  constexpr Color kWhite{255, 255, 255};
  const cv::Mat bytes = truncate_to_bytes(image);
  cv::Mat blended(image.size(), CV_8UC3);
  const size_t channels = image.channels();
  const auto* id = ids.ptr<uint16_t>();
  const size_t pixels = image.total();
  for (size_t p = 0; p < pixels; ++p) {
    const Color& color = id[p] < palette.size() ? palette[id[p]] : kWhite;
    for (size_t c = 0; c < 3; ++c) {
      blended.data[3 * p + c] =
          static_cast<uint8_t>((6 * bytes.data[p * channels + (channels < 3 ? 0 : c)] + 4 * color[c] + 5) / 10);
    }
  }
  return blended;
}

}  // namespace dyseg
