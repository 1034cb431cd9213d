// Labels whose classes may overlap. In memory they have a 16-bit channel for each class, of 0, 1 or the ignore_index.
// In a file those planes stand side by side or below each other, as in PaddleSeg.
#pragma once

#include <opencv2/core/mat.hpp>

#include <dyseg/framework/tensor.h>

namespace dyseg {

cv::Mat from_side_by_side(const cv::Mat& stored, int planes);
cv::Mat side_by_side(const cv::Mat& classes);
/// With a first class for the pixels that have no other.
cv::Mat with_background(const cv::Mat& classes, int64_t ignore_index);

/// Where logits [1, classes, H, W], on any device, are positive.
cv::Mat present_classes(const Tensor& logits);
/// For pictures: each pixel's last class, or the class count if it has none.
cv::Mat topmost_class(const cv::Mat& classes);

}  // namespace dyseg
