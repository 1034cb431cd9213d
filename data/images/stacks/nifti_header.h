#pragma once

#include <array>
#include <string>

#include <opencv2/core/mat.hpp>

namespace dyseg {

/// Of a NIfTI-1 or NIfTI-2 file that holds its own voxels.
struct NiftiHeader {
  static constexpr size_t kLongest = 540;
  static constexpr int64_t kMostPlaneBytes = int64_t{1} << 30;

  /// From the file's first bytes. Throws Error.
  static NiftiHeader parse(const std::string& head);
  /// The start of a file with the same geometry, for `volumes` of `type`: 8 or 16 bits, or RGB.
  std::string for_result(int type, int64_t volumes) const;

  /// Of the planes that to_samples() gives: 8 or 16 bits unsigned, RGB, or else float.
  int type() const;
  size_t plane_bytes() const { return size[0] * size[1] * voxel_bytes; }
  /// From a plane as it is stored, which it may change.
  cv::Mat to_samples(std::string& stored) const;

  std::string bytes;  ///< In this machine's order.
  bool is_swapped;
  std::array<int64_t, 3> size;  ///< The axis that changes with every voxel comes first.
  int64_t frames, components, data_start;
  int datatype, voxel_bytes;
  double slope, intercept;
  cv::Matx34d to_space;  ///< Right, anterior and superior.
  std::string unit;      ///< Empty if the file does not say.
};

}  // namespace dyseg
