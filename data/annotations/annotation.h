// What labelling tools export, in one form. The parsers throw InputError, which names the source, for a file that they
// cannot use at all. A bad image within one is left out, and a bad shape becomes ignored pixels.
#pragma once

#include <functional>
#include <streambuf>
#include <string>
#include <vector>

#include <dyseg/data/annotations/regions.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/remarks.h>

namespace dyseg {

struct Annotation {
  std::string source;           ///< The file that holds it.
  std::string image;            ///< As the file names it.
  cv::Size size = {};           ///< Empty if it is not given.
  std::string image_data = {};  ///< The image file's bytes, if they are embedded.
  std::string subset = {};      ///< Such as "train" or "default": a split, or a folder of the images.
  Regions regions = {};
  std::string segment_file = {};  ///< If it is panoptic.
  bool is_ordered = true;         ///< Later regions cover earlier ones. Otherwise smaller ones cover larger ones.
  bool in_fractions = false;      ///< Of the image's width and height.
  bool has_lost_shape = false;    ///< One cannot be used, and could lie anywhere.
};

struct AnnotationFile {
  using Name = std::function<std::string()>;
  using Shape = std::function<Region()>;

  /// Runs `read`. If that throws Error, the image is among the failures.
  void attempt(const Name& what, const std::function<void()>& read);
  /// If `make` throws Error, the pixels of `stand_in` are ignored. If that throws too, the shape is lost.
  void add_shape(Annotation& annotation, const Name& what, const Shape& make, const Shape& stand_in);
  void note_unusable(const std::string& what, const std::string& cause, bool is_lost);

  std::vector<Annotation> annotations;
  std::vector<std::string> labels;  ///< In the file's own order, if it has a list of them.
  bool lists_background = false;    ///< As the first of those.
  std::vector<std::string> failures;
  Remarks remarks;
};

/// labelme's, COCO's or Label Studio's, told apart by content. It is read several times, and COCO's is never held.
AnnotationFile parse_annotations(std::streambuf& json, const std::string& source);
/// CVAT for images. Empty if the XML is another tool's.
AnnotationFile parse_cvat(const std::string& xml, const std::string& source);
/// One image's lines, whose first numbers count into `labels`.
AnnotationFile parse_yolo(const std::vector<TextLine>& lines, const std::vector<std::string>& labels,
                          const std::string& source);

// These throw Error for values that no annotation has.
cv::Point2d checked_point(double x, double y);
cv::Size checked_size(double width, double height);
std::string checked_label(std::string_view label);
Region extent_of(const std::vector<cv::Point2d>& points);
/// Turned clockwise about `pivot`.
Region box_region(std::string label, cv::Rect2d box, cv::Point2d pivot = {}, double degrees = 0);
Region ellipse_region(std::string label, cv::Point2d centre, cv::Size2d radii, double degrees);

constexpr const char* kUnannotatedRemark = "Images that nobody has annotated are left out.";
constexpr const char* kBoxRemark = "Boxes without an outline are drawn as rectangles.";

}  // namespace dyseg
