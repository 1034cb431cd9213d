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

/// With a few bytes changed, or cut short.
inline std::string damaged(std::string bytes, RandomStream& random, std::string_view letters = {}) {
  for (int64_t i = random.integer(1, 4); i > 0; --i) {
    bytes[random.integer(0, std::ssize(bytes) - 1)] = letters.empty()
                                                          ? static_cast<char>(random.integer(0, 255))
                                                          : letters[random.integer(0, std::ssize(letters) - 1)];
  }
  return random.chance(0.1) ? bytes.substr(0, random.integer(0, std::ssize(bytes))) : bytes;
}

}  // namespace dyseg::test
