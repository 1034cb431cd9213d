// Wherever an image is named, the name may go on to say which part of the file: scene.tif#x=0:512#y=256:768,
// stack.tif#slice=3, stack.tif#slice=0:12, head.nii#slice=3#plane=coronal. A range leaves out its end.
#pragma once

#include <optional>
#include <string>

#include <dyseg/framework/box.h>

namespace dyseg {

/// How a volume that knows its orientation is cut.
enum class SlicePlane { Axial, Coronal, Sagittal };
const char* name_of(SlicePlane plane);
std::optional<SlicePlane> plane_named(std::string_view name);

struct FilePart {
  struct Interval {
    int64_t count() const { return end - first; }
    bool operator==(const Interval&) const = default;
    int64_t first, end;
  };

  /// What does not fit the grammar belongs to the file's name.
  static FilePart parse(const std::string& name);
  std::string name() const;

  bool has_window() const { return x || y; }
  /// It may reach past `whole`.
  Box window_in(Size2 whole) const;
  /// `box` counts from the corner of the present window.
  FilePart narrowed(const Box& box) const;
  FilePart at_slice(int64_t index) const { return {file, Interval{index, index + 1}, x, y, plane}; }
  FilePart of_file(std::string other) const { return {std::move(other), slices, x, y, plane}; }
  FilePart without_window() const { return {file, slices, {}, {}, plane}; }
  bool operator==(const FilePart&) const = default;

  std::string file;
  std::optional<Interval> slices = {}, x = {}, y = {};
  SlicePlane plane = SlicePlane::Axial;
};

inline std::string file_of(const std::string& name) { return FilePart::parse(name).file; }
/// A file's path without its extension, which may be a double one: .nii.gz or .ome.tif.
std::string without_extension(const std::string& path);
/// Changes when the file is replaced or written to.
std::string identity_of_file(const std::string& path);

}  // namespace dyseg
