#include <map>

#include <nettle/base64.h>

#include <dyseg/data/annotations/formats/json_formats.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg::annotations {
namespace {

using Kind = Region::Kind;

std::string from_base64(const std::string& text) {
  std::string bytes(BASE64_DECODE_LENGTH(text.size()), '\0');
  size_t count = bytes.size();
  base64_decode_ctx decoder{};
  base64_decode_init(&decoder);
  if (base64_decode_update(&decoder, &count, reinterpret_cast<uint8_t*>(bytes.data()), text.size(), text.data()) == 0)
    throw Error("its embedded image is not base64");
  bytes.resize(count);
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
  const std::string type =
      has(shape, "shape_type") ? lower_case(trim(shape["shape_type"].get<std::string>())) : "polygon";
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
  for (const Json& shape : root.at("shapes")) {
    ++number;
    const auto stand_in = [&] {
      Json unnamed = shape;
      unnamed["label"] = "?";
      try {
        return plainly([&] { return region_of(unnamed); })();
      } catch (const Error&) {
        return extent_in(shape.at("points"));
      }
    };
    file.add_shape(
        annotation, [&] { return item_name(source, "shape", number, shape); },
        plainly([&] { return region_of(shape); }), plainly(stand_in));
  }
  for (const Json& name : root.value(kOwnClasses, Json())) file.labels.push_back(label_of(name));
  file.lists_background = !file.labels.empty();
  return file;
}

}  // namespace dyseg::annotations
