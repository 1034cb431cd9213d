#include <opencv2/core.hpp>

#include <dyseg/data/images/overlapping.h>

namespace dyseg {

cv::Mat from_side_by_side(const cv::Mat& stored, int planes) {
  const int width = stored.cols / planes;
  std::vector<cv::Mat> parts(planes);
  for (int c = 0; c < planes; ++c) parts[c] = stored.colRange(c * width, (c + 1) * width);
  cv::Mat classes;
  cv::merge(parts, classes);
  return classes;
}

cv::Mat side_by_side(const cv::Mat& classes) {
  std::vector<cv::Mat> parts;
  cv::split(classes, parts);
  cv::Mat stored;
  cv::hconcat(parts, stored);
  return stored;
}

cv::Mat with_background(const cv::Mat& classes, int64_t ignore_index) {
  std::vector<cv::Mat> parts;
  cv::split(classes, parts);
  cv::Mat background(classes.size(), CV_16U, cv::Scalar(1));
  for (const cv::Mat& part : parts)
    background.setTo(static_cast<double>(ignore_index), part == static_cast<double>(ignore_index));
  for (const cv::Mat& part : parts) background.setTo(0, part == 1);
  parts.insert(parts.begin(), background);
  cv::Mat all;
  cv::merge(parts, all);
  return all;
}

cv::Mat present_classes(const Tensor& logits) {
  const Tensor on_host = logits.to(Device::cpu());
  cv::Mat classes(static_cast<int>(logits.size(2)), static_cast<int>(logits.size(3)),
                  CV_16UC(static_cast<int>(logits.size(1))));
  std::transform(on_host.data(), on_host.data() + on_host.count(), classes.ptr<uint16_t>(),
                 [](float logit) { return logit > 0; });
  return classes;
}

cv::Mat topmost_class(const cv::Mat& classes) {
  std::vector<cv::Mat> parts;
  cv::split(classes, parts);
  cv::Mat ids(classes.size(), CV_16U, cv::Scalar(classes.channels()));
  for (int c = 0; c < classes.channels(); ++c) ids.setTo(c, parts[c] == 1);
  return ids;
}

}  // namespace dyseg
