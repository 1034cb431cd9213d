// The shapes that labelling tools store, and the pixels that each covers.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

namespace dyseg {

/// Off, on, off, ... along the rows or down the columns of `grid`.
struct Runs {
  /// Throws Error unless they fit.
  void check() const;

  std::vector<int64_t> lengths = {};
  cv::Size grid = {};
  bool by_rows = false;
};

struct Region {
  /// Tools differ in which pixels a shape covers, so each has kinds of its own.
  enum class Kind {
    Area,     ///< pycocotools' polygon, whose points are pixel corners.
    Contour,  ///< Ultralytics' polygon, which OpenCV fills with its outline.
    Ellipse,  ///< CVAT's. Its points are the centre, the radii, and the degrees of its turn as x.
    Polygon,  ///< labelme's, as are the next five. Pillow draws them.
    Rectangle,
    Circle,  ///< Its centre, and a point on it.
    Line,
    Point,
    Mask,     ///< From its first point on.
    Runs,     ///< From their point on, or else over the whole image.
    Segment,  ///< Of a panoptic annotation's picture.
    Extent    ///< The box around a shape that cannot be used.
  };

  std::string label;
  Kind kind;
  std::vector<cv::Point2d> points = {};
  std::string mask = {};  ///< An image file's bytes.
  Runs runs = {};
  int64_t segment = 0;
};

/// An image's regions, in memory or in a temporary file that all images of a large export share.
class Regions {
 public:
  using Disk = std::shared_ptr<std::FILE>;
  static Disk open_disk();

  Regions() = default;
  explicit Regions(Disk disk) : disk_(std::move(disk)) {}

  void push_back(Region region);
  size_t size() const { return disk_ ? offsets_.size() : held_.size(); }
  Region operator[](size_t index) const;

 private:
  std::vector<Region> held_;
  Disk disk_;
  std::vector<int64_t> offsets_;
};

struct Coverage {
  /// Blank, in the part of `place` that lies in the image.
  static Coverage blank(cv::Rect place, cv::Size image);

  cv::Rect place;
  cv::Mat inside;  ///< Of that place; empty if it is.
};

/// Throws Error if the region does not suit an image of this size.
Coverage rasterize(const Region& region, cv::Size image);

/// Gives an embedded image to the decoders, which read files.
class FileInMemory {
 public:
  explicit FileInMemory(const std::string& bytes);
  ~FileInMemory();
  FileInMemory(const FileInMemory&) = delete;
  FileInMemory& operator=(const FileInMemory&) = delete;

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

 private:
  int descriptor_;
};

}  // namespace dyseg
