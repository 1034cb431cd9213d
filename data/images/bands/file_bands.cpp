#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/bands/file_bands.h>
#include <dyseg/data/images/value_range.h>

namespace dyseg {
namespace {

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

FileBands::FileBands(const std::string& name, std::optional<int64_t> bands) : raster_(name, {bands.value_or(0)}) {
  const int stored = CV_MAT_CN(raster_.stored().header.type);
  const Decoder::Alpha alpha = raster_.stored().alpha;
  drops_alpha_ = alpha == Decoder::Alpha::Mask || (alpha != Decoder::Alpha::None && stored != bands);
  const int kept = stored - (drops_alpha_ ? 1 : 0);
  bands_ = static_cast<int>(bands.value_or(raster_.stored().header.palette.empty() ? kept : 3));
  const auto is_picture = [](int count) { return count == 1 || count == 3; };
  if (kept != bands_ && !(is_picture(kept) && is_picture(bands_))) {
    throw DataFault(fault::kBands, fmt::format("{}: it has {} bands, but img_channels is {}", raster_.part().file,
                                               alpha == Decoder::Alpha::Mask ? kept : stored, bands_));
  }
}

bool FileBands::may_lack_data() const {
  return drops_alpha_ || !raster_.stored().header.no_data.empty() || depth() == CV_32F;
}

cv::Mat FileBands::next(int64_t rows) {
  cv::Mat pixels = raster_.next(rows);
  if (drops_alpha_) shaded_pixels_ += count_shades(pixels);
  // Soft edges are few. A band such as near infrared is shaded almost everywhere.
  if (2 * shaded_pixels_ > raster_.whole_size().area() && raster_.stored().alpha == Decoder::Alpha::Claimed) {
    throw DataFault(
        fault::kBands,
        fmt::format("{}: the last of its {} bands is marked as alpha but holds data, and img_channels is {}",
                    raster_.path(), pixels.channels(), bands_));
  }
  missing_ = missing_pixels(pixels, raster_.stored().header.no_data, drops_alpha_);
  if (drops_alpha_) pixels = without_last_band(pixels);
  if (const Palette& palette = raster_.stored().header.palette; !palette.empty()) pixels = colors_of(pixels, palette);
  if (pixels.channels() > bands_) return grey_of(pixels);
  if (pixels.channels() < bands_) cv::cvtColor(pixels, pixels, cv::COLOR_GRAY2RGB);
  return pixels;
}

std::vector<std::string> FileBands::remarks() const {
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

}  // namespace dyseg
