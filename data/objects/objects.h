// The connected objects of a mask or of a volume, which is held whole.
#pragma once

#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/stacks/stack.h>
#include <dyseg/data/labels.h>

namespace dyseg {

/// A value for each voxel, slice by slice and row by row. An image has a depth of 1.
template <class Value>
struct Voxels {
  Voxels(int64_t slices, Size2 size) : depth(slices), plane(size), values(slices * size.area()) {}

  int64_t depth;
  Size2 plane;
  std::vector<Value> values;
};

/// A mask in a LabelLayout.
class MaskVolume {
 public:
  /// For each voxel, what working on one class takes beside the masks.
  static constexpr size_t kWorkingBytes = 12;
  enum Mark : uint8_t { kOutside, kInside, kContact };

  MaskVolume(int64_t depth, Size2 size, int channels)
      : depth_(depth), size_(size), rows_(to_cv_rows(depth, size), static_cast<int>(size.width), CV_16UC(channels)) {}
  static size_t bytes_for(int64_t depth, Size2 size, int channels) {
    return depth * size.area() * channels * sizeof(uint16_t);
  }

  cv::Mat window(int64_t slice, const Box& box) const;
  const cv::Mat& rows() const { return rows_; }
  /// Where a class is, and any class that stands for the `contact` of its objects.
  Voxels<uint8_t> marks_of(int64_t id, std::optional<int64_t> contact = {}) const;

 private:
  static int to_cv_rows(int64_t depth, Size2 size) { return cv::saturate_cast<int>(depth * size.height); }

  int64_t depth_;
  Size2 size_;
  cv::Mat rows_;
};

struct NumberedObjects {
  /// Voxels inside are joined by faces, edges and corners, and counted from 1 in the order of their first. Those of
  /// contact then go to the nearest object.
  explicit NumberedObjects(const Voxels<uint8_t>& marks);

  Voxels<int32_t> numbers;
  int32_t count = 0;
};

/// As scikit-image's regionprops gives them, with that spacing. The first voxel's middle is the origin.
struct ObjectMeasures {
  int64_t voxels = 0;
  double size = 0;    ///< An area, or in several slices a volume.
  double length = 0;  ///< The major axis of the ellipse or ellipsoid that has its moments.
  cv::Point3d centre = {};
  double confidence = 0;
};

/// `confidence` has 65535 for 1, and may be empty.
std::vector<ObjectMeasures> measure_objects(const NumberedObjects& objects, const Spacing& spacing,
                                            const cv::Mat& confidence, int channel);

/// How many objects of the two overlap by an IoU above a half, which pairs each with at most one.
int64_t count_matches(const NumberedObjects& first, const NumberedObjects& second);

/// As MONAI's, between the voxels that have a face on the outside.
struct SurfaceScores {
  /// If one is empty, there is no distance and the Dice is 0.
  static SurfaceScores of(const Voxels<uint8_t>& first, const Voxels<uint8_t>& second, const Spacing& spacing,
                          double tolerance);

  double hd95 = NAN;  ///< The larger of the 95th percentiles of each surface's distances to the other.
  double dice = 0;    ///< The share of both that lies within the tolerance of the other.
};

}  // namespace dyseg
