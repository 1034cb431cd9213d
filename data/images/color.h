// Colours. On bytes, the changes have Pillow's arithmetic, which PaddleSeg's augmentation uses.
#pragma once

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/palette.h>

namespace dyseg {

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
