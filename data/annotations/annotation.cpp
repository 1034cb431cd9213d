#include <cmath>
#include <numbers>

#include <dyseg/data/annotations/annotation.h>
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

void Runs::check() const {
  int64_t left = int64_t{grid.width} * grid.height;
  for (const int64_t run : lengths) {
    if (run < 0 || run > left) throw Error("its run-length mask does not fit {} x {} pixels", grid.width, grid.height);
    left -= run;
  }
}

void AnnotationFile::attempt(const std::function<std::string()>& what, const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    remarks.add("Annotations that cannot be used are left out. Correct them and import again.",
                fmt::format("{} ({})", what(), error.what()));
  }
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
