#include <algorithm>

#include <pugixml.hpp>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using Kind = Region::Kind;

double number_in(std::string_view text) {
  const auto number = parse_number(trim(text));
  if (!number) throw Error("'{:.40}' is not a number", text);
  return *number;
}

double number_of(pugi::xml_node node, const char* name) {
  if (node.attribute(name).empty()) throw Error("it has no {}", name);
  return number_in(node.attribute(name).value());
}

cv::Point2d point_of(pugi::xml_node node, const char* x, const char* y) {
  return checked_point(number_of(node, x), number_of(node, y));
}

/// "x,y;x,y"
std::vector<cv::Point2d> points_of(pugi::xml_node shape, size_t least) {
  std::vector<cv::Point2d> points;
  for (const std::string& pair : split(shape.attribute("points").value(), ";")) {
    const size_t comma = pair.find(',');
    if (comma == std::string::npos) throw Error("'{:.40}' is not a point", pair);
    points.push_back(checked_point(number_in(pair.substr(0, comma)), number_in(pair.substr(comma + 1))));
  }
  if (points.size() < least) throw Error("it has {} points and needs {}", points.size(), least);
  return points;
}

Runs runs_of(pugi::xml_node mask) {
  Runs runs{{}, checked_size(number_of(mask, "width"), number_of(mask, "height")), true};
  for (const std::string& run : split(mask.attribute("rle").value(), ","))
    runs.lengths.push_back(static_cast<int64_t>(std::clamp(number_in(run), -1.0, 1e12)));
  runs.check();
  return runs;
}

/// datumaro holds corners as float32 in hundredths, which decides the pixels where an edge meets their centres.
Region as_in_datumaro(Region region) {
  const auto held = [](double value) { return std::nearbyint(static_cast<float>(value) * 100) / 100; };
  for (cv::Point2d& point : region.points) point = {held(point.x), held(point.y)};
  return region;
}

Region region_of(pugi::xml_node shape, const std::string& label) {
  const std::string_view type = shape.name();
  const double degrees = shape.attribute("rotation").empty() ? 0 : number_of(shape, "rotation");
  if (type == "polygon") return as_in_datumaro({label, Kind::Area, points_of(shape, 3)});
  if (type == "polyline") return {label, Kind::Line, points_of(shape, 2)};
  if (type == "points") return {label, Kind::Point, points_of(shape, 1)};
  if (type == "mask") return {label, Kind::Runs, {point_of(shape, "left", "top")}, "", runs_of(shape)};
  if (type == "ellipse") {
    const cv::Point2d radii = point_of(shape, "rx", "ry");
    if (std::min(radii.x, radii.y) < 0) throw Error("a radius is negative");
    return {label, Kind::Ellipse, {point_of(shape, "cx", "cy"), radii, {std::fmod(degrees, 360), 0}}};
  }
  if (type != "box") throw Error("a {:.40} covers no pixels", type);
  const cv::Rect2d box(point_of(shape, "xtl", "ytl"), point_of(shape, "xbr", "ybr"));
  return as_in_datumaro(box_region(label, box, (box.tl() + box.br()) / 2, degrees));
}

/// Of a broken shape, a cuboid or a skeleton.
Region extent_of_shape(pugi::xml_node shape) {
  if (!shape.attribute("points").empty()) return extent_of(points_of(shape, 1));
  if (!shape.attribute("rle").empty()) {
    const cv::Point2d corner = point_of(shape, "left", "top");
    return extent_of({corner, corner + point_of(shape, "width", "height")});
  }
  std::vector<cv::Point2d> points;
  for (const pugi::xml_attribute attribute : shape.attributes()) {
    const std::string name = attribute.name();
    if (name.starts_with('x'))
      points.push_back(point_of(shape, name.c_str(), fmt::format("y{}", name.substr(1)).c_str()));
  }
  for (const pugi::xml_node joint : shape.children("points")) points.push_back(points_of(joint, 1)[0]);
  return extent_of(points);
}

Region stand_in_for(pugi::xml_node shape) {
  try {
    return region_of(shape, "");
  } catch (const Error&) {
    return extent_of_shape(shape);
  }
}

void add_image(pugi::xml_node image, const std::string& source, AnnotationFile& file) {
  Annotation annotation{source, image.attribute("name").value(),
                        checked_size(number_of(image, "width"), number_of(image, "height")), "",
                        image.attribute("subset").value()};
  std::vector<pugi::xml_node> shapes(image.begin(), image.end());
  std::erase_if(shapes, [](pugi::xml_node node) {
    return node.type() != pugi::node_element || node.name() == std::string_view("tag");
  });
  std::ranges::stable_sort(shapes, {}, [](pugi::xml_node shape) { return shape.attribute("z_order").as_int(); });
  for (const pugi::xml_node shape : shapes) {
    const char* label = shape.attribute("label").value();
    file.add_shape(
        annotation,
        [&] { return fmt::format("{}, on {}: a {:.40} of '{:.40}'", source, annotation.image, shape.name(), label); },
        [&] { return region_of(shape, checked_label(label)); }, [&] { return stand_in_for(shape); });
  }
  file.annotations.push_back(std::move(annotation));
}

}  // namespace

AnnotationFile parse_cvat(const std::string& xml, const std::string& source) {
  pugi::xml_document document;  // It expands no entities of a document's own, and does not recurse.
  if (const auto result = document.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
      !result)
    throw InputError("{}: it is not valid XML at byte {}: {}", source, result.offset, result.description());
  const pugi::xml_node root = document.child("annotations");
  if (!root.child("track").empty())
    throw InputError("{}: it holds a video's tracks. Export the task as 'CVAT for images'", source);
  AnnotationFile file;
  for (const pugi::xml_node owner : root.child("meta")) {  // A task, a job or a project.
    for (const pugi::xml_node label : owner.child("labels").children("label")) {
      if (label.child_value("type") == std::string_view("tag")) continue;
      file.attempt([&] { return source; }, [&] { file.labels.push_back(checked_label(label.child_value("name"))); });
    }
  }
  for (const pugi::xml_node image : root.children("image"))
    file.attempt([&] { return fmt::format("{}: {}", source, image.attribute("name").value()); },
                 [&] { add_image(image, source, file); });
  return file;
}

}  // namespace dyseg
