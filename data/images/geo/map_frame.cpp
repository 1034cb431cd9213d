// Tags, keys and codes are those of OGC's GeoTIFF 1.1.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>

#include <fmt/core.h>
#include <opencv2/core.hpp>

#include <dyseg/data/images/geo/map_frame.h>

namespace dyseg {
namespace {

constexpr uint32_t kPixelScale = 33550, kTiePoints = 33922, kTransformation = 34264, kKeys = 34735;
constexpr int kModelType = 1024, kRasterType = 1025, kGeographicSystem = 2048, kAngularUnit = 2054;
constexpr int kProjectedSystem = 3072, kLinearUnit = 3076;
constexpr int kProjected = 1, kGeographic = 2, kPixelIsPoint = 2, kUserDefined = 32767, kDegree = 9102;
constexpr int kWebMercator = 3857;
// WGS 84's.
constexpr double kEquatorRadius = 6378137, kEccentricitySquared = 0.00669437999014;

template <class Number>
std::vector<Number> numbers_of(const Georeference& tags, uint32_t tag) {
  const auto found = std::ranges::find(tags, tag, &GeoTag::tag);
  std::vector<Number> numbers(found == tags.end() ? 0 : found->bytes.size() / sizeof(Number));
  if (!numbers.empty()) std::memcpy(numbers.data(), found->bytes.data(), numbers.size() * sizeof(Number));
  return numbers;
}

std::optional<cv::Matx23d> transformation_of(const Georeference& tags) {
  const auto m = numbers_of<double>(tags, kTransformation);
  if (m.size() == 16) return cv::Matx23d(m[0], m[1], m[3], m[4], m[5], m[7]);
  const auto scale = numbers_of<double>(tags, kPixelScale);
  const auto tie = numbers_of<double>(tags, kTiePoints);
  if (scale.size() < 2 || tie.size() < 6) return std::nullopt;
  return cv::Matx23d(scale[0], 0, tie[3] - tie[0] * scale[0], 0, -scale[1], tie[4] + tie[1] * scale[1]);
}

/// For a square radian of longitude and latitude.
double ground_area_at(double latitude) {
  const double flattening = 1 - kEccentricitySquared * std::pow(std::sin(latitude), 2);
  return std::pow(kEquatorRadius / flattening, 2) * (1 - kEccentricitySquared) * std::abs(std::cos(latitude));
}

}  // namespace

Georeference moved_to(Georeference tags, cv::Point corner) {
  for (GeoTag& tag : tags) {
    if (tag.tag != kTiePoints && tag.tag != kTransformation) continue;
    std::vector<double> numbers = numbers_of<double>(tags, tag.tag);
    for (size_t i = 0; tag.tag == kTiePoints && i + 5 < numbers.size(); i += 6) {
      numbers[i] -= corner.x;
      numbers[i + 1] -= corner.y;
    }
    for (size_t row = 0; tag.tag == kTransformation && row + 4 < numbers.size(); row += 4)
      numbers[row + 3] += numbers[row] * corner.x + numbers[row + 1] * corner.y;
    tag.bytes.assign(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double));
  }
  return tags;
}

std::optional<MapFrame> MapFrame::of(const Georeference& tags) {
  const auto to_map = transformation_of(tags);
  if (!to_map || !std::ranges::all_of(to_map->val, [](double value) { return std::abs(value) < 1e15; }))
    return std::nullopt;
  std::map<int, int> keys;
  const auto directory = numbers_of<uint16_t>(tags, kKeys);
  for (size_t i = 4; i + 3 < directory.size(); i += 4) {
    if (directory[i + 1] == 0) keys[directory[i]] = directory[i + 3];
  }
  MapFrame frame{*to_map};
  if (keys[kRasterType] == kPixelIsPoint) {
    const cv::Point2d origin = frame.place({-0.5, -0.5});
    frame.to_map(0, 2) = origin.x;
    frame.to_map(1, 2) = origin.y;
  }
  const bool is_projected = keys[kModelType] == kProjected || keys[kProjectedSystem] != 0;
  // A projection that is spelt out in text, as for ArcGIS, has the code of its datum alone.
  const bool is_geographic = keys[kModelType] == kGeographic || (keys[kModelType] == 0 && keys[kLinearUnit] == 0);
  const int code = is_projected ? keys[kProjectedSystem] : is_geographic ? keys[kGeographicSystem] : 0;
  frame.epsg = code == kUserDefined ? 0 : code;
  frame.in_degrees =
      !is_projected && keys[kModelType] == kGeographic && (keys[kAngularUnit] == 0 || keys[kAngularUnit] == kDegree);
  const std::map<int, double> metres{{9001, 1}, {9002, 0.3048}, {9003, 1200.0 / 3937}};
  if (is_projected && metres.contains(keys[kLinearUnit])) frame.metres_per_unit = metres.at(keys[kLinearUnit]);
  return frame;
}

std::optional<std::string> MapFrame::mismatch(const MapFrame& other, cv::Size size) const {
  // Several codes may name one system. If they did not, the coordinates would differ too.
  const cv::Matx22d to_pixels = to_map.get_minor<2, 2>(0, 0).inv();
  for (const cv::Point2d corner : {cv::Point2d(), cv::Point2d(size.width, 0), cv::Point2d(0, size.height)}) {
    const double pixels = cv::norm(to_pixels * (other.place(corner) - place(corner)));
    if (pixels > 0.75)
      return fmt::format("a corner at ({}, {}) lies at ({}, {}), {:.0f} pixels away", place(corner).x, place(corner).y,
                         other.place(corner).x, other.place(corner).y, pixels);
  }
  const auto is_utm = [](int code) { return code > 32600 && code <= 32760; };  // Its zones repeat their coordinates.
  if (epsg != other.epsg && is_utm(epsg) && is_utm(other.epsg))
    return fmt::format("EPSG:{} is EPSG:{}, another zone", epsg, other.epsg);
  return std::nullopt;
}

cv::Point2d MapFrame::place(cv::Point2d corner) const { return to_map * cv::Vec3d(corner.x, corner.y, 1); }

std::optional<double> MapFrame::square_metres(cv::Point2d position) const {
  constexpr double kRadians = std::numbers::pi / 180;
  const double on_map = std::abs(determinant());
  if (in_degrees) return on_map * kRadians * kRadians * ground_area_at(place(position).y * kRadians);
  if (epsg == kWebMercator) {
    const double latitude = std::atan(std::sinh(place(position).y / kEquatorRadius));
    return on_map / (kEquatorRadius * kEquatorRadius) * std::cos(latitude) * ground_area_at(latitude);
  }
  if (!metres_per_unit) return std::nullopt;
  return on_map * *metres_per_unit * *metres_per_unit;
}

std::optional<cv::Size2d> MapFrame::metres_of_pixel(cv::Point2d position) const {
  const auto area = square_metres(position);
  if (!area || *area == 0) return std::nullopt;
  const double eastwards = in_degrees ? std::cos(place(position).y * std::numbers::pi / 180) : 1;
  const double aspect =
      std::hypot(eastwards * to_map(0, 0), to_map(1, 0)) / std::hypot(eastwards * to_map(0, 1), to_map(1, 1));
  return cv::Size2d(std::sqrt(*area * aspect), std::sqrt(*area / aspect));
}

}  // namespace dyseg
