#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <opencv2/core/types.hpp>

namespace dyseg {

/// One of the tags that place a GeoTIFF on the earth. They are copied, not understood.
struct GeoTag {
  uint32_t tag, count;
  std::string bytes;
  bool operator==(const GeoTag&) const = default;
};

using Georeference = std::vector<GeoTag>;

/// For the window of an image that starts at `corner`.
Georeference moved_to(Georeference tags, cv::Point corner);

/// Where a GeoTIFF's pixels lie.
struct MapFrame {
  /// Empty unless the tags place the whole image.
  static std::optional<MapFrame> of(const Georeference& tags);

  /// `corner` counts from the image's top left corner.
  cv::Point2d place(cv::Point2d corner) const;
  /// How `other` places an image of this size otherwise, if by more than rounding does.
  std::optional<std::string> mismatch(const MapFrame& other, cv::Size size) const;
  bool mirrors() const { return determinant() < 0; }
  /// Of the pixel there. It is on the ellipsoid for degrees and for Web Mercator, and otherwise on the map.
  std::optional<double> square_metres(cv::Point2d position) const;

  /// Its sides, likewise.
  std::optional<cv::Size2d> metres_of_pixel(cv::Point2d position) const;

  cv::Matx23d to_map;
  int epsg = 0;  ///< 0 if the system has no code.
  bool in_degrees = false;
  std::optional<double> metres_per_unit = {};

 private:
  double determinant() const { return to_map(0, 0) * to_map(1, 1) - to_map(0, 1) * to_map(1, 0); }
};

}  // namespace dyseg
