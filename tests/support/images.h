#pragma once

#include <vector>

#include <opencv2/core.hpp>

#include <dyseg/framework/random.h>

namespace dyseg::test {

/// Samples from 0 up to, not including, `limit`.
inline cv::Mat random_pixels(int rows, int columns, int type, int limit = 256, uint64_t seed = 1) {
  cv::Mat pixels(rows, columns, type);
  cv::RNG(RandomKey(seed).bits(0)).fill(pixels, cv::RNG::UNIFORM, 0, limit);
  return pixels;
}

/// Every sample, row by row.
inline std::vector<double> samples_of(const cv::Mat& pixels) {
  std::vector<double> samples;
  pixels.clone().reshape(1, 1).convertTo(samples, CV_64F);
  return samples;
}

}  // namespace dyseg::test
