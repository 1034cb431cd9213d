#include <cmath>
#include <map>

#include <nlohmann/json.hpp>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/data/images/codecs/codecs.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using Json = nlohmann::json;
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

cv::Point2d point_of(const Json& x, const Json& y) {
  constexpr double kFarthest = 4e6;
  const cv::Point2d point(x.get<double>(), y.get<double>());
  if (std::abs(point.x) > kFarthest || std::abs(point.y) > kFarthest)
    throw Error("the point ({}, {}) is far outside any image", point.x, point.y);
  return point;
}

cv::Size size_of(const Json& width, const Json& height) {
  const auto side = [](const Json& value) { return static_cast<int>(std::clamp(value.get<double>(), 0.0, 1e9)); };
  check_image_size(side(width), side(height), 0, 0, 1);
  return {side(width), side(height)};
}

std::string name_of(const Json& label) {
  std::string name(trim(label.get<std::string>()));
  if (name.empty() || name.find_first_of("\r\n") != std::string::npos)
    throw Error("a label is empty or holds a line break");
  return name;
}

bool has_text(const Json& object, const char* key) { return object.contains(key) && !object[key].is_null(); }

Region labelme_region(const Json& shape) {
  struct Form {
    Kind kind;
    size_t least_points;
  };
  const std::map<std::string, Form> forms{{"polygon", {Kind::Polygon, 3}}, {"rectangle", {Kind::Rectangle, 2}},
                                          {"circle", {Kind::Circle, 2}},   {"line", {Kind::Line, 2}},
                                          {"linestrip", {Kind::Line, 2}},  {"point", {Kind::Point, 1}},
                                          {"mask", {Kind::Mask, 1}}};
  const std::string type = has_text(shape, "shape_type") ? shape["shape_type"].get<std::string>() : "polygon";
  if (!forms.contains(type)) throw Error("the shape type '{}' is not known", type);
  Region region{name_of(shape.at("label")), forms.at(type).kind};
  for (const Json& point : shape.at("points")) region.points.push_back(point_of(point.at(0), point.at(1)));
  if (region.points.size() < forms.at(type).least_points) {
    throw Error("a {} of '{}' has {} points and needs {}", type, region.label, region.points.size(),
                forms.at(type).least_points);
  }
  if (region.kind == Kind::Mask) region.mask = from_base64(shape.at("mask").get<std::string>());
  return region;
}

Annotation labelme_annotation(const Json& root, const std::string& source) {
  Annotation annotation{source, root.at("imagePath").get<std::string>(), "", {}, {}};
  if (has_text(root, "imageData")) annotation.image_data = from_base64(root["imageData"].get<std::string>());
  if (has_text(root, "imageWidth")) annotation.size = size_of(root["imageWidth"], root.at("imageHeight"));
  for (const Json& shape : root.at("shapes")) annotation.regions.push_back(labelme_region(shape));
  return annotation;
}

/// COCO packs each run into 5-bit groups from '0' on, and from the fourth run on stores the change from two runs back.
std::vector<int64_t> unpack_runs(const std::string& text) {
  std::vector<int64_t> runs;
  for (size_t at = 0; at < text.size();) {
    int64_t run = 0;
    int shift = 0;
    int group = 0x20;
    for (; (group & 0x20) != 0; shift += 5) {
      if (at == text.size() || shift > 35) throw Error("a run-length mask is damaged");
      group = text[at++] - '0';
      run += int64_t{group & 0x1f} << shift;
    }
    if ((group & 0x10) != 0) run -= int64_t{1} << shift;
    runs.push_back(std::clamp<int64_t>(run + (runs.size() > 2 ? runs[runs.size() - 2] : 0), -1, int64_t{1} << 40));
  }
  return runs;
}

void add_coco_regions(const Json& segmentation, const std::string& label, Annotation& annotation) {
  if (segmentation.is_object()) {
    const Json& counts = segmentation.at("counts");
    Region region{label, Kind::Runs};
    if (counts.is_string()) {
      region.runs = unpack_runs(counts.get<std::string>());
    } else {
      for (const Json& run : counts)
        region.runs.push_back(static_cast<int64_t>(std::clamp(run.get<double>(), -1.0, 1e12)));
    }
    int64_t left = int64_t{annotation.size.width} * annotation.size.height;
    for (const int64_t run : region.runs) {
      if (run < 0 || run > left) throw Error("a run-length mask does not fit {}", annotation.image);
      left -= run;
    }
    return annotation.regions.push_back(std::move(region));
  }
  for (const Json& polygon : segmentation) {
    if (polygon.size() < 6 || polygon.size() % 2 != 0)
      throw Error("a polygon on {} has {} coordinates", annotation.image, polygon.size());
    Region& region = annotation.regions.emplace_back(Region{label, Kind::Polygon});
    for (size_t i = 0; i < polygon.size(); i += 2) region.points.push_back(point_of(polygon.at(i), polygon.at(i + 1)));
  }
}

AnnotationFile coco_annotations(const Json& root, const std::string& source) {
  AnnotationFile file;
  std::map<std::string, std::string> labels;  // By id, as text: some tools write ids as strings.
  std::map<std::string, size_t> images;
  for (const Json& category : root.at("categories"))
    file.labels.push_back(labels[category.at("id").dump()] = name_of(category.at("name")));
  for (const Json& image : root.at("images")) {
    if (!images.emplace(image.at("id").dump(), file.annotations.size()).second)
      throw Error("two images have the id {}", image["id"].dump());
    file.annotations.push_back(
        {source, image.at("file_name").get<std::string>(), "", size_of(image.at("width"), image.at("height")), {}});
  }
  for (const Json& entry : root.at("annotations")) {
    const std::string image = entry.at("image_id").dump();
    const std::string category = entry.at("category_id").dump();
    if (!images.contains(image) || !labels.contains(category))
      throw Error("an annotation names image {} and category {}, which are not both listed", image, category);
    if (!has_text(entry, "segmentation") || entry["segmentation"].empty())
      throw Error("an annotation on image {} has a box but no segmentation", image);
    add_coco_regions(entry["segmentation"], labels[category], file.annotations[images[image]]);
  }
  return file;
}

/// Before parsing, because the library's own callback for this takes quadratic time on long arrays.
void check_depth(std::string_view json) {
  constexpr int kMostDepth = 32;
  int64_t depth = 0;
  bool in_text = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char letter = json[i];
    if (in_text && letter == '\\') ++i;
    if (letter == '"') in_text = !in_text;
    if (!in_text && (letter == '[' || letter == '{')) ++depth;
    if (!in_text && (letter == ']' || letter == '}')) --depth;
    if (depth > kMostDepth) throw Error("it is nested deeper than {} levels", kMostDepth);
  }
}

}  // namespace

AnnotationFile parse_annotations(const std::string& json, const std::string& source) {
  try {
    check_depth(json);
    const Json root = Json::parse(json);
    if (root.contains("shapes")) return {{labelme_annotation(root, source)}, {}};
    if (root.contains("annotations")) return coco_annotations(root, source);
    throw Error("it has neither labelme's 'shapes' nor COCO's 'annotations'");
  } catch (const Error& error) {
    throw InputError("{}: {}", source, error.what());
  } catch (const Json::exception& error) {
    throw InputError("{}: it is not laid out as labelme or COCO JSON ({})", source, error.what());
  }
}

}  // namespace dyseg
