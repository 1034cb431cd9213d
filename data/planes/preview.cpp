#include <algorithm>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/color.h>
#include <dyseg/data/images/raster_file.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/data/planes/preview.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

constexpr int64_t kLongestSide = Preview::kLongestSide;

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

void shrink_row(const cv::Mat& row, const cv::Mat& small) {
  if (row.cols == small.cols) return row.copyTo(small);
  cv::resize(thinned(row), small, small.size(), 0, 0, cv::INTER_AREA);
}

Preview::Preview(Size2 whole, Device device)
    : whole_(whole),
      image_(reduced(whole), CV_8UC3),
      label_(empty({1, image_.rows, image_.cols}, device, DType::Int32)),
      prediction_(empty_like(label_)) {}

void Preview::add_labels(const Box& box, const Tensor& label, const Tensor& prediction) const {
  sample_labels(label_, label, {box, whole_});
  sample_labels(prediction_, prediction, {box, whole_});
}

void Preview::add_pixels(const Box& band, PixelSource& pixels, const ImageCoding& coding) {
  for (; rows_done_ < image_.rows; ++rows_done_) {
    const int64_t row = rows_done_ * whole_.height / image_.rows;
    if (row >= band.bottom()) return;
    shrink_row(as_rgb(thinned(coding.shown(pixels.read({row, 0, 1, whole_.width})))), image_.row(rows_done_));
  }
}

Preview::Pictures Preview::pictures(const Palette& palette, int64_t ignore_index) const {
  const cv::Mat label(image_.size(), CV_16U);
  const cv::Mat prediction(image_.size(), CV_16U);
  copy_labels(label_, label);
  copy_labels(prediction_, prediction);
  const cv::Mat ignored = label == static_cast<double>(ignore_index);
  cv::Mat grey;
  cv::cvtColor(image_, grey, cv::COLOR_RGB2GRAY);
  grey.convertTo(grey, CV_8U, 0.45, 140);
  return {to_jpeg(image_), to_png(colors_of(label, palette).setTo(cv::Scalar::all(255), ignored)),
          to_png(colors_of(prediction, palette)),
          to_jpeg(as_rgb(grey).setTo(cv::Scalar(214, 40, 57), (label != prediction) & ~ignored))};
}

}  // namespace dyseg
