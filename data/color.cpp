#include <algorithm>
#include <array>
#include <cmath>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/color.h>

namespace dyseg {
namespace {

uint8_t to_byte(float value) { return static_cast<uint8_t>(static_cast<int>(std::min(std::max(value, 0.0F), 255.0F))); }

/// Moves `value` away from `base` by `factor`.
uint8_t blend(int base, int value, float factor) {
  return to_byte(static_cast<float>(base) + factor * static_cast<float>(value - base));
}

int luma(const uint8_t* rgb) { return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16; }

size_t sample_count(const cv::Mat& image) { return image.total() * image.channels(); }

void blend_with_constant(cv::Mat& image, int base, double factor) {
  uint8_t* values = image.data;
  const size_t count = sample_count(image);
  for (size_t i = 0; i < count; ++i) values[i] = blend(base, values[i], static_cast<float>(factor));
}

/// Hue and saturation from 0 to 255.
std::array<int, 2> hue_and_saturation(const uint8_t* rgb, int largest) {
  const int spread = largest - std::min({rgb[0], rgb[1], rgb[2]});
  if (spread == 0) return {0, 0};
  const auto lack = [&](int c) { return static_cast<float>(largest - rgb[c]) / static_cast<float>(spread); };
  auto sixths = static_cast<float>(4.0 + lack(1) - lack(0));
  if (rgb[1] == largest) sixths = static_cast<float>(2.0 + lack(0) - lack(2));
  if (rgb[0] == largest) sixths = lack(2) - lack(1);
  const double turns = sixths / 6.0 + 1.0;
  const auto hue = static_cast<float>(turns >= 1 ? turns - 1 : turns);
  const float saturation = static_cast<float>(spread) / static_cast<float>(largest);
  return {static_cast<int>(hue * 255.0), static_cast<int>(saturation * 255.0)};
}

void set_from_hsv(uint8_t* rgb, int hue, int saturation, int value) {
  const double sixths = hue * 6.0 / 255.0;
  const int sector = static_cast<int>(sixths);
  const auto fraction = static_cast<float>(sixths - sector);
  const auto strength = static_cast<float>(saturation / 255.0);
  const auto dimmed = [&](double share) { return static_cast<uint8_t>(std::floor(value * (1.0 - share) + 0.5)); };
  // Within a sector one channel is at the top, one at the bottom, and the third rises or falls.
  const int top = (sector + 1) / 2 % 3;
  const int bottom = (sector / 2 + 2) % 3;
  rgb[top] = static_cast<uint8_t>(value);
  rgb[bottom] = dimmed(strength);
  rgb[3 - top - bottom] = dimmed(sector % 2 == 0 ? strength * (1.0 - fraction) : strength * fraction);
}

}  // namespace

cv::Mat truncate_to_bytes(const cv::Mat& image) {
  if (image.depth() == CV_8U) return image.clone();
  cv::Mat bytes(image.size(), CV_8UC(image.channels()));
  const int length = image.cols * image.channels();
  for (int y = 0; y < image.rows; ++y)
    std::transform(image.ptr<float>(y), image.ptr<float>(y) + length, bytes.ptr(y), to_byte);
  return bytes;
}

void scale_brightness(cv::Mat& image, double factor) { blend_with_constant(image, 0, factor); }

void scale_contrast(cv::Mat& image, double factor) {
  const size_t pixels = image.total();
  size_t total = 0;
  for (size_t p = 0; p < pixels; ++p) total += image.channels() == 3 ? luma(image.data + 3 * p) : image.data[p];
  blend_with_constant(image, static_cast<int>((2 * total + pixels) / (2 * pixels)), factor);
}

void scale_saturation(cv::Mat& image, double factor) {
  if (image.channels() != 3) return;
  uint8_t* end = image.data + sample_count(image);
  for (uint8_t* rgb = image.data; rgb != end; rgb += 3) {
    const int grey = luma(rgb);
    for (int c = 0; c < 3; ++c) rgb[c] = blend(grey, rgb[c], static_cast<float>(factor));
  }
}

void scale_sharpness(cv::Mat& image, double factor) {
  cv::Mat smooth;
  cv::filter2D(image, smooth, -1, cv::Matx33f(1, 1, 1, 1, 5, 1, 1, 1, 1) * (1.0F / 13));
  const int channels = image.channels();
  for (int y = 1; y + 1 < image.rows; ++y) {  // The border stays as it is.
    for (int i = channels; i < (image.cols - 1) * channels; ++i) {
      image.ptr(y)[i] = blend(smooth.ptr(y)[i], image.ptr(y)[i], static_cast<float>(factor));
    }
  }
}

void shift_hue(cv::Mat& image, double shift) {
  if (image.channels() != 3) return;
  uint8_t* end = image.data + sample_count(image);
  for (uint8_t* rgb = image.data; rgb != end; rgb += 3) {
    const int value = std::max({rgb[0], rgb[1], rgb[2]});
    const auto [hue, saturation] = hue_and_saturation(rgb, value);
    set_from_hsv(rgb, static_cast<int>(hue + shift) & 255, saturation, value);
  }
}

}  // namespace dyseg
