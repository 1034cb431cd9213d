#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/color.h>

namespace dyseg {
namespace {

uint8_t to_byte(float value) { return static_cast<uint8_t>(std::min(std::max(static_cast<int>(value), 0), 255)); }

/// Moves `value` away from `base` by `factor`.
uint8_t blend(int base, int value, float factor) {
  return to_byte(static_cast<float>(base) + factor * static_cast<float>(value - base));
}

int luma(int red, int green, int blue) { return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16; }

size_t sample_count(const cv::Mat& image) { return image.total() * image.channels(); }

void blend_with_constant(cv::Mat& image, int base, double factor) {
  uint8_t* values = image.data;
  const size_t count = sample_count(image);
  for (size_t i = 0; i < count; ++i) values[i] = blend(base, values[i], static_cast<float>(factor));
}

/// A run of pixels with a plane for each channel, on which the loops vectorise.
struct Planes {
  static constexpr size_t kLength = 256;
  int red[kLength], green[kLength], blue[kLength];
};

template <class Change>
void change_in_planes(cv::Mat& image, const Change& change) {
  Planes planes{};
  for (size_t first = 0; first < image.total(); first += Planes::kLength) {
    uint8_t* rgb = image.data + 3 * first;
    const size_t count = std::min(Planes::kLength, image.total() - first);
    for (size_t p = 0; p < count; ++p) {
      planes.red[p] = rgb[3 * p];
      planes.green[p] = rgb[3 * p + 1];
      planes.blue[p] = rgb[3 * p + 2];
    }
    change(planes);
    for (size_t p = 0; p < count; ++p) {
      rgb[3 * p] = static_cast<uint8_t>(planes.red[p]);
      rgb[3 * p + 1] = static_cast<uint8_t>(planes.green[p]);
      rgb[3 * p + 2] = static_cast<uint8_t>(planes.blue[p]);
    }
  }
}

/// Red, green and blue become hue, saturation and value, each from 0 to 255.
void to_hsv(Planes& planes) {
  for (size_t p = 0; p < Planes::kLength; ++p) {
    const int red = planes.red[p];
    const int green = planes.green[p];
    const int blue = planes.blue[p];
    const int largest = std::max(std::max(red, green), blue);
    const int spread = largest - std::min(std::min(red, green), blue);
    // The channels after and before the largest one, around the colour circle.
    const int after = red == largest ? green : green == largest ? blue : red;
    const int before = red == largest ? blue : green == largest ? red : green;
    const int start = red == largest ? 0 : green == largest ? 2 : 4;
    const auto lack = [&](int value) {
      return static_cast<float>(largest - value) / static_cast<float>(std::max(spread, 1));
    };
    const auto sixths = static_cast<float>(static_cast<double>(start) + lack(before) - lack(after));
    const double turns = sixths * (1.0 / 6) + 1.0;
    const auto hue = static_cast<float>(turns - static_cast<int>(turns));
    const float saturation = static_cast<float>(spread) / static_cast<float>(std::max(largest, 1));
    planes.red[p] = static_cast<int>(hue * 255.0);
    planes.green[p] = static_cast<int>(saturation * 255.0);
    planes.blue[p] = largest;
  }
}

void from_hsv(Planes& planes, double hue_shift) {
  for (size_t p = 0; p < Planes::kLength; ++p) {
    const double sixths =
        (static_cast<int>(planes.red[p] + hue_shift) & 255) * (6.0 / 255) + 1e-12;  // Not just below a whole number.
    const int sector = static_cast<int>(sixths);
    const auto fraction = static_cast<float>(sixths - sector);
    const auto strength = static_cast<float>(planes.green[p] * (1.0 / 255));
    const int top = planes.blue[p];
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative, and lround does not vectorise.
    const auto dimmed = [&](double share) { return static_cast<int>(top * (1.0 - share) + 0.5); };
    // Within a sector one channel is at the top, one at the bottom, and the third rises or falls.
    const int bottom = dimmed(strength);
    const int rising = dimmed(strength * (1.0 - fraction));
    const int falling = dimmed(strength * fraction);
    const auto channel = [&](int top_from) {
      const int since = sector - top_from + (sector < top_from ? 6 : 0);
      const int settled = since < 2 ? top : bottom;
      return since == 2 ? falling : since == 5 ? rising : settled;
    };
    planes.red[p] = channel(5);
    planes.green[p] = channel(1);
    planes.blue[p] = channel(3);
  }
}

const cv::Matx13f kLuma(0.299F, 0.587F, 0.114F);

void mix_floats(cv::Mat& rgb, const cv::Matx33f& mixing) { cv::transform(rgb.clone(), rgb, mixing); }

void scale_contrast_of_floats(cv::Mat& image, double factor) {
  const cv::Scalar means = cv::mean(image.channels() == 3 ? image : image.reshape(1));
  const double grey =
      image.channels() == 3 ? kLuma(0) * means[0] + kLuma(1) * means[1] + kLuma(2) * means[2] : means[0];
  image.convertTo(image, CV_32F, factor, grey * (1 - factor));
}

void turn_hue_of_floats(cv::Mat& rgb, double shift) {
  const double angle = shift / 256 * 2 * std::numbers::pi;
  const auto weight = [&](int thirds) {
    return static_cast<float>(1 + 2 * std::cos(angle - thirds * 2 * std::numbers::pi / 3)) / 3;
  };
  mix_floats(rgb, {weight(0), weight(2), weight(1), weight(1), weight(0), weight(2), weight(2), weight(1), weight(0)});
}

}  // namespace

void truncate_to_bytes(const float* values, size_t count, uint8_t* bytes) {
  for (size_t i = 0; i < count; ++i) bytes[i] = to_byte(values[i]);
}

cv::Mat truncate_to_bytes(const cv::Mat& image) {
  if (image.depth() == CV_8U) return image.clone();
  cv::Mat bytes(image.size(), CV_8UC(image.channels()));
  for (int y = 0; y < image.rows; ++y)
    truncate_to_bytes(image.ptr<float>(y), sample_count(image) / image.rows, bytes.ptr(y));
  return bytes;
}

cv::Mat colors_of(const cv::Mat& indices, const Palette& palette) {
  cv::Mat rgb(indices.size(), CV_8UC3);
  const auto look_up = [&](const auto* first) {
    std::transform(first, first + indices.total(), rgb.ptr<Color>(),
                   [&](size_t index) { return index < palette.size() ? palette[index] : Color{}; });
  };
  indices.depth() == CV_8U ? look_up(indices.ptr<uint8_t>()) : look_up(indices.ptr<uint16_t>());
  return rgb;
}

void scale_brightness(cv::Mat& image, double factor) {
  image.depth() == CV_32F ? image.convertTo(image, CV_32F, factor) : blend_with_constant(image, 0, factor);
}

void scale_contrast(cv::Mat& image, double factor) {
  if (image.depth() == CV_32F) return scale_contrast_of_floats(image, factor);
  const bool colored = image.channels() == 3;
  const size_t count = colored ? image.total() : sample_count(image);
  const uint8_t* values = image.data;
  size_t total = 0;
  if (colored) {
    for (size_t p = 0; p < count; ++p) total += luma(values[3 * p], values[3 * p + 1], values[3 * p + 2]);
  } else {
    total = std::accumulate(values, values + count, total);
  }
  blend_with_constant(image, static_cast<int>((2 * total + count) / std::max<size_t>(2 * count, 1)), factor);
}

void scale_saturation(cv::Mat& image, double factor) {
  if (image.channels() != 3) return;
  if (image.depth() == CV_32F)
    return mix_floats(image, cv::Matx33f::eye() * factor + cv::Matx31f::ones() * kLuma * (1 - factor));
  change_in_planes(image, [gain = static_cast<float>(factor)](Planes& planes) {
    for (size_t p = 0; p < Planes::kLength; ++p) {
      const int grey = luma(planes.red[p], planes.green[p], planes.blue[p]);
      planes.red[p] = blend(grey, planes.red[p], gain);
      planes.green[p] = blend(grey, planes.green[p], gain);
      planes.blue[p] = blend(grey, planes.blue[p], gain);
    }
  });
}

void scale_sharpness(cv::Mat& image, double factor) {
  cv::Mat smooth;
  cv::filter2D(image, smooth, -1, cv::Matx33f(1, 1, 1, 1, 5, 1, 1, 1, 1) * (1.0F / 13));
  if (image.depth() == CV_32F) return cv::addWeighted(image, factor, smooth, 1 - factor, 0, image);
  const int channels = image.channels();
  for (int y = 1; y + 1 < image.rows; ++y) {  // The border stays as it is.
    for (int i = channels; i < (image.cols - 1) * channels; ++i) {
      image.ptr(y)[i] = blend(smooth.ptr(y)[i], image.ptr(y)[i], static_cast<float>(factor));
    }
  }
}

void shift_hue(cv::Mat& image, double shift) {
  if (image.channels() != 3) return;
  if (image.depth() == CV_32F) return turn_hue_of_floats(image, shift);
  change_in_planes(image, [&](Planes& planes) {
    to_hsv(planes);
    from_hsv(planes, shift);
  });
}

// The bits of c + 1 are dealt to red, green and blue in turn, from the top bit down.
Palette class_palette(int64_t classes) {
  Palette palette(classes);
  for (int64_t c = 0; c < classes; ++c) {
    for (int bit = 0; bit < 24; ++bit) palette[c][bit % 3] |= (((c + 1) >> bit) & 1) << (7 - bit / 3);
  }
  return palette;
}

Palette grey_ramp(int bits, bool inverted) {
  const int last = (1 << bits) - 1;
  Palette palette(last + 1);
  for (int i = 0; i <= last; ++i) palette[i].fill(static_cast<uint8_t>((inverted ? last - i : i) * 255 / last));
  return palette;
}

}  // namespace dyseg
