#include <utility>

#include <opencv2/core.hpp>

#include <dyseg/data/images/color.h>
#include <dyseg/data/labels.h>

namespace dyseg {

namespace {

/// As in PaddleSeg.
class OverlappingLayout : public LabelLayout {
 public:
  OverlappingLayout(int classes, bool adds_background)
      : classes_(classes), planes_(classes - (adds_background ? 1 : 0)) {}

  std::string name() const override { return fmt::format("{} planes", planes_); }
  int channels() const override { return classes_; }
  Shape batch_shape(int64_t images, Size2 size) const override { return {images, classes_, size.height, size.width}; }
  int64_t value_count(int64_t /*classes*/) const override { return 2; }
  std::optional<uint16_t> class_of(int channel, uint16_t value) const override {
    return value == 1 ? std::optional(static_cast<uint16_t>(channel)) : std::nullopt;
  }
  bool can_renumber() const override { return false; }

  /// Each pixel's last class, or the class count if it has none.
  cv::Mat shown(const cv::Mat& label) const override {
    std::vector<cv::Mat> parts;
    cv::split(label, parts);
    cv::Mat ids(label.size(), CV_16U, cv::Scalar(classes_));
    for (int c = 0; c < classes_; ++c) ids.setTo(c, parts[c] == 1);
    return ids;
  }

  int stored_planes() const override { return planes_; }

  cv::Mat from_stored(const cv::Mat& planes, int64_t ignore_index) const override {
    const int width = planes.cols / planes_;
    std::vector<cv::Mat> parts(planes_);
    for (int c = 0; c < planes_; ++c) parts[c] = planes.colRange(c * width, (c + 1) * width);
    if (planes_ < classes_) {
      const auto ignored = static_cast<double>(ignore_index);
      cv::Mat background(parts[0].size(), CV_16U, cv::Scalar(1));
      for (const cv::Mat& part : parts) background.setTo(ignored, part == ignored);
      for (const cv::Mat& part : parts) background.setTo(0, part == 1);
      parts.insert(parts.begin(), background);
    }
    cv::Mat label;
    cv::merge(parts, label);
    return label;
  }

  int64_t decoding_bytes() const override { return int64_t{8} * classes_; }
  Colors stored_colors(const Colors& /*of_classes*/) const override { return grey_ramp(1, false); }

  void count_band(const cv::Mat& label, std::vector<int64_t>& by_channel) const override {
    for (size_t i = 0; i < label.total() * classes_; ++i) by_channel[i % classes_] += label.ptr<uint16_t>()[i] == 1;
  }

  /// Only a value that is neither yes nor no counts as ignored. The first yes stands for all.
  void count_value(const LabelCount& value, std::vector<int64_t>& by_channel,
                   std::vector<LabelCount>& counts) const override {
    counts.push_back({value.stored, UINT16_MAX, value.id < 2 ? 0 : value.pixels});
    for (uint32_t c = 0; value.id == 1 && c < by_channel.size(); ++c) {
      if (by_channel[c] > 0) counts.push_back({value.stored, c, std::exchange(by_channel[c], 0)});
    }
  }

 private:
  int classes_, planes_;
};

}  // namespace

std::shared_ptr<const LabelLayout> overlapping_layout(int classes, bool adds_background) {
  return std::make_shared<OverlappingLayout>(classes, adds_background);
}

}  // namespace dyseg
