#pragma once

#include <string>
#include <vector>

#include <opencv2/core/mat.hpp>

namespace dyseg {

struct Region {
  enum class Kind { Polygon, Rectangle, Circle, Line, Point, Mask, Runs };

  std::string label;
  Kind kind;
  std::vector<cv::Point2d> points = {};  ///< A circle has its centre and a point on it; a mask, its top left corner.
  std::string mask = {};                 ///< An image file's bytes.
  std::vector<int64_t> runs = {};        ///< Off, on, off, ... down the columns of the whole image.
};

struct Annotation {
  std::string source;      ///< For messages.
  std::string image;       ///< As the file names it.
  std::string image_data;  ///< The image file's bytes, if they are embedded.
  cv::Size size;
  std::vector<Region> regions;  ///< Later ones cover earlier ones.
};

struct AnnotationFile {
  std::vector<Annotation> annotations;
  std::vector<std::string> labels;  ///< In the file's own order, if it has a list of them.
};

/// Reads labelme's or COCO's JSON, told apart by content. Throws InputError, which names `source`.
AnnotationFile parse_annotations(const std::string& json, const std::string& source);

/// Paints `id` on the region's pixels of 16-bit `ids`.
void draw_region(const Region& region, uint16_t id, cv::Mat& ids);

}  // namespace dyseg
