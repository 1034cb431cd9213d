// The bytes of an image file, from a small, dense 8-bit RGB image.
#pragma once

#include <string>

#include <opencv2/core/mat.hpp>

namespace dyseg {

std::string to_jpeg(const cv::Mat& rgb);
std::string to_png(const cv::Mat& rgb);

}  // namespace dyseg
