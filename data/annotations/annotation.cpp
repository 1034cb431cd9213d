#include <cmath>
#include <numbers>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/images/codecs/codecs.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

Region turned(Region region, cv::Point2d pivot, double degrees) {
  const double angle = degrees * std::numbers::pi / 180;
  const cv::Matx22d turn(std::cos(angle), -std::sin(angle), std::sin(angle), std::cos(angle));
  for (cv::Point2d& point : region.points) {
    if (degrees != 0) point = pivot + turn * (point - pivot);
    point = checked_point(point.x, point.y);
  }
  return region;
}

}  // namespace

void AnnotationFile::attempt(const Name& what, const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    failures.push_back(fmt::format("{}: {}", what(), error.what()));
  }
}

void AnnotationFile::add_shape(Annotation& annotation, const Name& what, const Shape& make, const Shape& stand_in) {
  try {
    annotation.regions.push_back(make());
  } catch (const Error& error) {
    try {
      Region ignored = stand_in();
      ignored.label = kIgnoredLabel;
      annotation.regions.push_back(std::move(ignored));
      note_unusable(what(), error.what(), false);
    } catch (const Error&) {
      annotation.has_lost_shape = true;
      note_unusable(what(), error.what(), true);
    }
  }
}

void AnnotationFile::note_unusable(const std::string& what, const std::string& cause, bool is_lost) {
  remarks.add(fmt::format("Some shapes cannot be used, so {} ignored. Correct them and import again.",
                          is_lost ? "in their images all that no other shape covers is" : "the pixels there are"),
              fmt::format("{} ({})", what, cause));
}

Region extent_of(const std::vector<cv::Point2d>& points) {
  if (points.empty()) throw Error("it has no points");
  return {kIgnoredLabel, Region::Kind::Extent, points};
}

cv::Point2d checked_point(double x, double y) {
  constexpr double kFarthest = 4e6;
  if (std::abs(x) <= kFarthest && std::abs(y) <= kFarthest) return {x, y};
  throw Error("the point ({}, {}) is far outside any image", x, y);
}

cv::Size checked_size(double width, double height) {
  const auto side = [](double value) { return static_cast<int>(std::clamp(value, 0.0, 1e9)); };
  check_image_size(side(width), side(height), 0, 0, 1);
  return {side(width), side(height)};
}

std::string checked_label(std::string_view label) {
  std::string name(trim(label));
  if (name.empty() || name.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos)
    throw Error("a label is empty or holds a line break");
  return name;
}

Region box_region(std::string label, cv::Rect2d box, cv::Point2d pivot, double degrees) {
  return turned({std::move(label), Region::Kind::Area, {box.tl(), {box.br().x, box.y}, box.br(), {box.x, box.br().y}}},
                pivot, degrees);
}

Region ellipse_region(std::string label, cv::Point2d centre, cv::Size2d radii, double degrees) {
  constexpr int kCorners = 256;
  Region region{std::move(label), Region::Kind::Area, std::vector<cv::Point2d>(kCorners)};
  for (int i = 0; i < kCorners; ++i) {
    const double angle = 2 * std::numbers::pi * i / kCorners;
    region.points[i] = centre + cv::Point2d(radii.width * std::cos(angle), radii.height * std::sin(angle));
  }
  return turned(std::move(region), centre, degrees);
}

}  // namespace dyseg
