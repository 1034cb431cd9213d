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

/// How many pixels' last band is neither clear nor opaque.
int count_shades(const cv::Mat& pixels) {
  cv::Mat alpha;
  cv::extractChannel(pixels, alpha, pixels.channels() - 1);
  cv::Mat shaded = (alpha != 0) & (alpha != (pixels.depth() == CV_16U ? 65535 : 255));
  if (pixels.depth() == CV_32F) shaded &= alpha != 1;
  return cv::countNonZero(shaded);
}

cv::Mat without_last_band(const cv::Mat& pixels) {
  cv::Mat rest(pixels.size(), CV_MAKETYPE(pixels.depth(), pixels.channels() - 1));
  std::vector<int> pairs(size_t{2} * rest.channels());
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = static_cast<int>(i / 2);
  cv::mixChannels(pixels, rest, pairs);
  return rest;
}

}  // namespace

ImageReader::ImageReader(const std::string& path, ImageCoding coding)
    : raster_(path, coding.channels), coding_(std::move(coding)) {
  const int bands = CV_MAT_CN(raster_.stored().header.type);
  const int64_t channels = coding_.channels;
  const Decoder::Alpha alpha = raster_.stored().alpha;
  drops_alpha_ = alpha == Decoder::Alpha::Mask || (alpha != Decoder::Alpha::None && bands != channels);
  const int kept = bands - (drops_alpha_ ? 1 : 0);
  const auto is_picture = [](int64_t count) { return count == 1 || count == 3; };
  if (kept != channels && !(is_picture(kept) && is_picture(channels))) {
    throw DataFault(fault::kBands, fmt::format("{}: it has {} bands, but img_channels is {}", path,
                                               alpha == Decoder::Alpha::Mask ? kept : bands, channels));
  }
  if (CV_MAT_DEPTH(raster_.stored().header.type) == CV_32F && coding_.range.empty())
    throw DataFault(fault::kNoRange, fmt::format("{}: its samples are float, signed or wider than 16 bits", path));
}

int ImageReader::type() const {
  const bool stays_bytes = CV_MAT_DEPTH(raster_.stored().header.type) == CV_8U && coding_.range.empty();
  return CV_MAKETYPE(stays_bytes ? CV_8U : CV_32F, static_cast<int>(coding_.channels));
}

bool ImageReader::may_lack_data() const {
  const RasterHeader& header = raster_.stored().header;
  return drops_alpha_ || !header.no_data.empty() || CV_MAT_DEPTH(header.type) == CV_32F;
}

cv::Mat ImageReader::next_stored(int64_t rows) {
  cv::Mat pixels = raster_.next(rows);
  if (drops_alpha_) shaded_pixels_ += count_shades(pixels);
  // Soft edges are few. A band such as near infrared is shaded almost everywhere.
  if (2 * shaded_pixels_ > size().area() && raster_.stored().alpha == Decoder::Alpha::Claimed) {
    throw DataFault(
        fault::kBands,
        fmt::format("{}: the last of its {} bands is marked as alpha but holds data, and img_channels is {}",
                    raster_.path(), pixels.channels(), coding_.channels));
  }
  missing_ = missing_pixels(pixels, raster_.stored().header.no_data, drops_alpha_);
  return pixels;
}

cv::Mat ImageReader::next_unscaled(int64_t rows) {
  cv::Mat pixels = next_stored(rows);
  if (drops_alpha_) pixels = without_last_band(pixels);
  if (const Palette& palette = raster_.stored().header.palette; !palette.empty()) pixels = colors_of(pixels, palette);
  if (pixels.channels() > coding_.channels) return grey_of(pixels);
  if (pixels.channels() < coding_.channels) cv::cvtColor(pixels, pixels, cv::COLOR_GRAY2RGB);
  return pixels;
}

cv::Mat ImageReader::next(int64_t rows) {
  const cv::Mat pixels = next_unscaled(rows);
  return coding_.range.apply(pixels, missing_);
}

cv::Mat ImageReader::next_missing(int64_t rows) {
  cv::Mat all;
  for (int y = 0; y < rows && may_lack_data(); ++y) {
    next_stored(1);
    if (missing_.empty()) continue;
    if (all.empty()) all = cv::Mat::zeros(static_cast<int>(rows), missing_.cols, CV_8U);
    missing_.copyTo(all.row(y));
  }
  return all;
}

std::vector<std::string> ImageReader::remarks() const {
  std::vector<std::string> all = raster_.stored().remarks;
  if (shaded_pixels_ > 0) {
    all.push_back(
        fmt::format("The alpha band is left out, although it holds more than clear and opaque; where it is 0, "
                    "a pixel has no data. To read it as a band, set img_channels to {}.",
                    CV_MAT_CN(raster_.stored().header.type)));
  }
  return all;
}

cv::Mat grey_of(const cv::Mat& rgb) {
  cv::Mat grey;
  cv::cvtColor(rgb, grey, cv::COLOR_RGB2GRAY);
  return grey;
}

cv::Mat read_image(const std::string& path, const ImageCoding& coding) {
  ImageReader reader(path, coding);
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
