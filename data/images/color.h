// Colours. On bytes, the changes have Pillow's arithmetic, which PaddleSeg's augmentation uses.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <opencv2/core/mat.hpp>

namespace dyseg {

using Color = std::array<uint8_t, 3>;  ///< Red, green, blue.
using Palette = std::vector<Color>;

/// PaddleSeg's colours: class c takes PASCAL VOC's colour c + 1.
Palette class_palette(int64_t classes);

/// Shows samples of a few bits at their true brightness, while labels keep the stored values.
Palette grey_ramp(int bits, bool inverted = false);

/// A dense 8-bit copy, rounded toward zero.
cv::Mat truncate_to_bytes(const cv::Mat& image);
void truncate_to_bytes(const float* values, size_t count, uint8_t* bytes);

/// RGB for dense 8- or 16-bit indices. Those beyond the palette are black.
cv::Mat colors_of(const cv::Mat& indices, const Palette& palette);

// These change a dense image in place. Floats are neither rounded nor cut off, and their hue turns about the axis of
// the greys. Saturation and hue need RGB, and leave others alone. A factor of 1 changes nothing.
void scale_brightness(cv::Mat& image, double factor);
void scale_contrast(cv::Mat& image, double factor);
void scale_saturation(cv::Mat& image, double factor);
void scale_sharpness(cv::Mat& image, double factor);
/// A full turn is 256.
void shift_hue(cv::Mat& image, double shift);

}  // namespace dyseg
