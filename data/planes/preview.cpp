#include <algorithm>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/codecs/in_memory.h>
#include <dyseg/data/images/color.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/data/planes/preview.h>

namespace dyseg {
namespace {

constexpr int64_t kLongestSide = 480;

cv::Size reduced(Size2 whole) {
  const int64_t longest = std::max({whole.height, whole.width, kLongestSide});
  const auto side = [&](int64_t extent) { return std::max<int64_t>(extent * kLongestSide / longest, 1); };
  return to_cv(Size2(side(whole.height), side(whole.width)));
}

/// Of many bands, the first three show.
cv::Mat as_rgb(const cv::Mat& pixels) {
  const int last = pixels.channels() < 3 ? 0 : 2;
  cv::Mat rgb(pixels.size(), CV_8UC3);
  cv::mixChannels(truncate_to_bytes(pixels), rgb, {0, 0, last / 2, 1, last, 2});
  return rgb;
}

/// Averaging takes a table of 24 bytes a column, so a very long row gives only samples to it.
cv::Mat thinned(const cv::Mat& row) {
  constexpr int kMostColumns = 32 * kLongestSide;
  if (row.cols <= kMostColumns) return row;
  cv::Mat samples;
  cv::resize(row, samples, {kMostColumns, 1}, 0, 0, cv::INTER_NEAREST);
  return samples;
}

}  // namespace

Preview::Preview(Size2 whole)
    : whole_(whole),
      image_(reduced(whole), CV_8UC3),
      label_(image_.size(), CV_16U),
      prediction_(image_.size(), CV_16U) {}

void Preview::add(const Box& band, PixelSource& pixels, const cv::Mat& label, const cv::Mat& prediction) {
  const cv::Size one_row(image_.cols, 1);
  for (; rows_done_ < image_.rows; ++rows_done_) {
    const int64_t row = rows_done_ * whole_.height / image_.rows;
    if (row >= band.bottom()) return;
    const auto in_band = static_cast<int>(row - band.top);
    cv::resize(as_rgb(thinned(pixels.read({row, 0, 1, whole_.width}))), image_.row(rows_done_), one_row, 0, 0,
               cv::INTER_AREA);
    cv::resize(label.row(in_band), label_.row(rows_done_), one_row, 0, 0, cv::INTER_NEAREST);
    cv::resize(prediction.row(in_band), prediction_.row(rows_done_), one_row, 0, 0, cv::INTER_NEAREST);
  }
}

std::string Preview::image() const { return to_jpeg(image_); }

std::string Preview::label(const Palette& palette, int64_t ignore_index) const {
  return to_png(colors_of(label_, palette).setTo(cv::Scalar::all(255), label_ == static_cast<double>(ignore_index)));
}

std::string Preview::prediction(const Palette& palette) const { return to_png(colors_of(prediction_, palette)); }

std::string Preview::errors(int64_t ignore_index) const {
  cv::Mat grey;
  cv::cvtColor(image_, grey, cv::COLOR_RGB2GRAY);
  grey.convertTo(grey, CV_8U, 0.45, 140);
  return to_jpeg(as_rgb(grey).setTo(cv::Scalar(214, 40, 57),
                                    (label_ != prediction_) & (label_ != static_cast<double>(ignore_index))));
}

}  // namespace dyseg
