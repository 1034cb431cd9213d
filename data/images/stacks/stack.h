// Files that hold many slices: TIFF stacks and NIfTI volumes.
#pragma once

#include <memory>

#include <opencv2/core/matx.hpp>

#include <dyseg/data/images/codecs/codecs.h>
#include <dyseg/data/images/files/file_part.h>

namespace dyseg {

/// From one pixel, row or slice to the next.
struct Spacing {
  bool is_known() const { return unit != kNone; }

  static constexpr const char* kNone = "pixels";
  double x = 1, y = 1, z = 1;
  std::string unit = kNone;
};

/// Slices are numbered through the depth of the first time point, then of the next. Failures are Errors.
class Stack {
 public:
  static constexpr int64_t kMostSlices = 1'000'000;

  virtual ~Stack() = default;
  virtual std::unique_ptr<Decoder> open_slice(int64_t index) const = 0;
  /// For a file of the same kind, axes and spacing. It takes the rows of all slices in turn.
  virtual std::unique_ptr<Encoder> start_result(OutputFile& file, const RasterHeader& header) const = 0;

  int64_t count() const { return depth * frames; }
  /// `steps` deeper, or the nearest that the same time point has.
  int64_t neighbor(int64_t index, int64_t steps) const;
  /// How `other` lies otherwise than this, if by more than rounding does.
  std::optional<std::string> mismatch(const Stack& other) const;

  int64_t depth = 1, frames = 1;
  Spacing spacing;
  bool is_nifti = false;
  int64_t possible_bands = 0;  ///< The slices or time points that may as well be bands, as the file does not say.
  std::optional<std::array<cv::Vec3d, 4>> corners;  ///< In space: of the first voxel, and of the last along each axis.
};

/// Null if the file is a plain image, and so has no metadata to speak of. What may be bands is taken so if that makes
/// `wanted_bands`. It reads only headers, and remembers the latest files. Throws DataFault.
std::shared_ptr<const Stack> open_stack(const std::string& file, SlicePlane plane = SlicePlane::Axial,
                                        int64_t wanted_bands = 0);
/// The same, but null unless the file is more than one image or a NIfTI.
std::shared_ptr<const Stack> open_sliced(const FilePart& part, int64_t wanted_bands = 0);
/// The slices that `part` names, or all. Throws DataFault if the stack does not have them.
FilePart::Interval slices_of(const FilePart& part, const Stack& stack);

std::shared_ptr<const Stack> open_nifti(const std::string& file, SlicePlane plane, int64_t wanted_bands);
std::shared_ptr<const Stack> open_tiff_stack(const std::string& file, int64_t wanted_bands);

}  // namespace dyseg
