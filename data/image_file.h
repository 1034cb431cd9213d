// PNG, JPEG, BMP and TIFF files, told apart by content. Failures to read are InputErrors that name the file.
#pragma once

#include <string>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/palette.h>

namespace dyseg {

bool has_image_extension(const std::string& path);
bool has_image_signature(const std::string& path);

/// 8-bit RGB (3 channels) or grey (1). Alpha is dropped, and 16-bit samples keep their high byte.
cv::Mat read_image(const std::string& path, int64_t channels = 3);
/// 16-bit class ids: a grey file's values, or a palette file's indices.
cv::Mat read_label(const std::string& path);

/// 8-bit RGB, in the format that the extension names.
void write_image(const std::string& path, const cv::Mat& rgb);
/// A palette PNG whose indices are the ids; a 16-bit grey one if the palette has over 256 colours.
void write_label(const std::string& path, const cv::Mat& ids, const Palette& palette);

}  // namespace dyseg
