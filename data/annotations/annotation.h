// What labelling tools export, in one form. The parsers throw InputError, which names the source, for a file that they
// cannot use at all. A bad shape or image within one is only left out, with a warning.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/remarks.h>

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
  /// An Area's points are pixel corners, as in COCO. Those of labelme's kinds are pixel centres.
  enum class Kind { Area, Polygon, Rectangle, Circle, Line, Point, Mask, Runs };

  std::string label;
  Kind kind;
  /// A circle has its centre and a point on it; a mask, its top left corner. So have runs, or else they span the image.
  std::vector<cv::Point2d> points = {};
  std::string mask = {};  ///< An image file's bytes.
  Runs runs = {};
};

struct Annotation {
  std::string source;                ///< The file that holds it.
  std::string image;                 ///< As the file names it.
  cv::Size size = {};                ///< Empty if it is not given.
  std::string image_data = {};       ///< The image file's bytes, if they are embedded.
  std::string subset = {};           ///< Such as "train" or "default": a split, or a folder of the images.
  std::vector<Region> regions = {};  ///< Later ones cover earlier ones.
  bool in_fractions = false;         ///< Of the image's width and height.
};

struct AnnotationFile {
  /// Runs `read`. If that throws Error, `what` is left out, with a warning.
  void attempt(const std::function<std::string()>& what, const std::function<void()>& read);

  std::vector<Annotation> annotations;
  std::vector<std::string> labels;  ///< In the file's own order, if it has a list of them.
  bool lists_background = false;    ///< As the first of those.
  Remarks remarks;
};

/// labelme's, COCO's or Label Studio's, told apart by content.
AnnotationFile parse_annotations(const std::string& json, const std::string& source);
/// CVAT for images. Empty if the XML is another tool's.
AnnotationFile parse_cvat(const std::string& xml, const std::string& source);
/// One image's lines, whose first numbers count into `labels`.
AnnotationFile parse_yolo(const std::vector<TextLine>& lines, const std::vector<std::string>& labels,
                          const std::string& source);

// These throw Error for values that no annotation has.
cv::Point2d checked_point(double x, double y);
cv::Size checked_size(double width, double height);
std::string checked_label(std::string_view label);

/// Turned clockwise about `pivot`.
Region box_region(std::string label, cv::Rect2d box, cv::Point2d pivot = {}, double degrees = 0);
Region ellipse_region(std::string label, cv::Point2d centre, cv::Size2d radii, double degrees);
constexpr const char* kBoxRemark = "Boxes without an outline are drawn as rectangles.";

struct Coverage {
  cv::Rect place;
  cv::Mat inside;  ///< Of that place; empty if it is.
};
/// Throws Error if the region does not suit an image of this size.
Coverage rasterize(const Region& region, cv::Size image);

}  // namespace dyseg
