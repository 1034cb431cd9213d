#include <map>

#include <dyseg/data/annotations/json_formats.h>
#include <dyseg/framework/error.h>

namespace dyseg::annotations {
namespace {

using Kind = Region::Kind;

std::string from_base64(const std::string& text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t held = 0;
  int bits = 0;
  for (const char letter : text) {
    if (letter == '=' || letter == '\n' || letter == '\r') continue;
    const size_t digit = kDigits.find(letter);
    if (digit == std::string::npos) throw Error("its embedded image is not base64");
    held = (held << 6 | static_cast<uint32_t>(digit)) & 0xffff;
    bits += 6;
    if (bits >= 8) bytes.push_back(static_cast<char>(held >> (bits -= 8)));
  }
  return bytes;
}

Region region_of(const Json& shape) {
  struct Form {
    Kind kind;
    size_t least_points;
  };
  static const std::map<std::string, Form> kForms{
      {"polygon", {Kind::Polygon, 3}}, {"rectangle", {Kind::Rectangle, 2}},
      {"circle", {Kind::Circle, 2}},   {"line", {Kind::Line, 2}},
      {"linestrip", {Kind::Line, 2}},  {"point", {Kind::Point, 1}},
      {"mask", {Kind::Mask, 1}},       {"oriented_rectangle", {Kind::Polygon, 4}}};
  const std::string type = has(shape, "shape_type") ? shape["shape_type"].get<std::string>() : "polygon";
  if (!kForms.contains(type)) throw Error("the shape type '{}' is not known", type);
  Region region{label_of(shape.at("label")), kForms.at(type).kind};
  for (const Json& point : shape.at("points")) region.points.push_back(point_of(point.at(0), point.at(1)));
  if (region.points.size() < kForms.at(type).least_points) {
    throw Error("a {} of '{}' has {} points and needs {}", type, region.label, region.points.size(),
                kForms.at(type).least_points);
  }
  if (region.kind == Kind::Mask) region.mask = from_base64(shape.at("mask").get<std::string>());
  return region;
}

}  // namespace

AnnotationFile from_labelme(const Json& root, const std::string& source) {
  AnnotationFile file;
  Annotation& annotation = file.annotations.emplace_back(Annotation{source, root.at("imagePath").get<std::string>()});
  if (has(root, "imageData")) annotation.image_data = from_base64(root["imageData"].get<std::string>());
  if (has(root, "imageWidth")) annotation.size = size_of(root["imageWidth"], root.at("imageHeight"));
  size_t number = 0;
  for (const Json& shape : root.at("shapes"))
    attempt(file, source, "shape", ++number, shape, [&] { annotation.regions.push_back(region_of(shape)); });
  return file;
}

}  // namespace dyseg::annotations
