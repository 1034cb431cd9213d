#include <dyseg/data/images/sample.h>
#include <dyseg/data/planes/pixel_source.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {

PixelSource::PixelSource(const cv::Mat& image)
    : size_(plane_of(image)), type_(image.type()), strip_rows_(image.rows), most_strips_(1), strips_{image} {}

PixelSource::PixelSource(const std::string& path, const ImageCoding& coding, size_t window_bytes, std::string spill_dir)
    : reader_(std::make_unique<ImageReader>(path, coding)),
      size_(reader_->size()),
      type_(reader_->type()),
      spill_dir_(std::move(spill_dir)) {
  const auto rows = static_cast<int64_t>(window_bytes / (size_.width * CV_ELEM_SIZE(type_)));
  strip_rows_ = std::clamp<int64_t>(rows / 8, 1, 16);
  most_strips_ = std::max<int64_t>(rows / strip_rows_, 1);
}

void PixelSource::restart() {
  strips_.clear();
  first_strip_ = 0;
  reader_ = std::make_unique<ImageReader>(reader_->raster().path(), reader_->coding());
}

void PixelSource::spool_if_possible() {
  const size_t bytes = size_.area() * CV_ELEM_SIZE(type_);
  const auto folder = find_spill_folder(spill_dir_, bytes);
  if (!folder) return;
  log_info("{}: the rows in use do not fit in memory, so its {} are spooled to {}.", reader_->raster().path(),
           format_bytes(bytes), *folder);
  spool_.emplace(size_, CV_ELEM_SIZE(type_), folder);
  for (int64_t top = 0; top < size_.height; top += strip_rows_) {
    const cv::Mat rows = reader_->next(std::min(strip_rows_, size_.height - top));
    spool_->write({top, 0, rows.rows, rows.cols}, rows.data);
  }
}

cv::Mat PixelSource::read(const Box& box) {
  cv::Mat pixels(to_cv(box.size()), type_);
  read(box, pixels);
  return pixels;
}

void PixelSource::read(const Box& box, const cv::Mat& pixels) {
  if (!spool_ && box.top < first_strip_ * strip_rows_) {
    restart();
    if (box.top > 0) spool_if_possible();  // From the top, it is just another pass.
  }
  if (spool_) return spool_->read(box, pixels.data);
  for (int64_t strip = box.top / strip_rows_; strip * strip_rows_ < box.bottom(); ++strip) {
    for (int64_t next = first_strip_ + std::ssize(strips_); next <= strip; ++next) {
      if (std::ssize(strips_) == most_strips_) {
        strips_.pop_front();
        ++first_strip_;
      }
      strips_.push_back(reader_->next(std::min(strip_rows_, size_.height - next * strip_rows_)));
    }
    const Box held{strip * strip_rows_, 0, strip_rows_, size_.width};
    const Box shared = held & box;
    strips_[strip - first_strip_](to_cv(shared.relative_to(held))).copyTo(pixels(to_cv(shared.relative_to(box))));
  }
}

}  // namespace dyseg
