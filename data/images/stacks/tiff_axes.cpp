#include <algorithm>
#include <numeric>
#include <set>
#include <sstream>

#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include <dyseg/data/images/stacks/tiff_axes.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using Dialect = TiffAxes::Dialect;

int64_t whole_number(std::string_view text, std::string_view name, int64_t least) {
  const int64_t number = parse_integer(trim(text)).value_or(-1);
  if (number < least || number > Stack::kMostSlices)
    throw Error("its description gives {} as '{:.20}'; the limits are {} and {}", name, text, least,
                Stack::kMostSlices);
  return number;
}

void require_within_limit(const TiffAxes& axes) {
  if (axes.planes() > Stack::kMostSlices)
    throw Error("its description counts {} planes; the limit is {}", axes.planes(), Stack::kMostSlices);
}

int64_t plane_number(const TiffAxes& axes, int64_t channel, int64_t z, int64_t t) {
  int64_t number = 0;
  for (auto axis = axes.order.rbegin(); axis != axes.order.rend(); ++axis)
    number = *axis == 'C'   ? number * axes.channels + channel
             : *axis == 'Z' ? number * axes.depth + z
                            : number * axes.frames + t;
  return number;
}

TiffAxes parse_imagej(const std::string& text) {
  static const std::set<std::string> kScales{"unit", "yunit", "zunit",   "spacing", "finterval",
                                             "fps",  "tunit", "xorigin", "yorigin", "zorigin"};
  TiffAxes axes{Dialect::ImageJ};
  std::optional<int64_t> images;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::string key = line.substr(0, line.find('='));
    const std::string value(trim(std::string_view(line).substr(std::min(key.size() + 1, line.size()))));
    if (key == "images") images = whole_number(value, key, 1);
    if (key == "channels") axes.channels = whole_number(value, key, 1);
    if (key == "slices") axes.depth = whole_number(value, key, 1);
    if (key == "frames") axes.frames = whole_number(value, key, 1);
    if (kScales.contains(key)) axes.scales[key] = value;
  }
  if (axes.planes() == 1) axes.depth = images.value_or(1);
  if (images && *images != axes.planes())
    throw Error("its description counts {} images, but its channels, slices and frames make {}", *images,
                axes.planes());
  return axes;
}

/// The prefix of a namespace is free.
std::vector<pugi::xml_node> children_named(pugi::xml_node parent, std::string_view name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node child : parent.children()) {
    const std::string_view own = child.name();
    if (own.substr(own.find(':') + 1) == name) found.push_back(child);
  }
  return found;
}

void list_ome_pages(TiffAxes& axes, pugi::xml_node pixels, std::string_view own_id) {
  int64_t listed = 0;
  for (const pugi::xml_node run : children_named(pixels, "TiffData")) {
    const auto number = [&](const char* name) { return whole_number(run.attribute(name).as_string("0"), name, 0); };
    for (const pugi::xml_node id : children_named(run, "UUID"))
      axes.is_partial = axes.is_partial || (!own_id.empty() && trim(id.child_value()) != own_id);
    const int64_t first = plane_number(axes, number("FirstC"), number("FirstZ"), number("FirstT"));
    const int64_t count = !run.attribute("PlaneCount").empty() ? number("PlaneCount")
                          : !run.attribute("IFD").empty()      ? 1
                                                               : axes.planes() - first;
    listed += count;
    if (count < 0 || first + count > axes.planes() || listed > axes.planes())
      throw Error("its OME description lists more planes than its sizes allow");
    axes.pages.resize(axes.planes(), -1);
    std::iota(axes.pages.begin() + first, axes.pages.begin() + first + count, number("IFD"));
  }
  if (std::ranges::count(axes.pages, -1) > 0) axes.is_partial = true;
}

TiffAxes parse_ome(const std::string& text, int64_t samples) {
  pugi::xml_document document;
  if (const auto result = document.load_buffer(text.data(), text.size()); !result)
    throw Error("its OME description is not XML: {}", result.description());
  const pugi::xml_node root = document.document_element();
  const std::vector<pugi::xml_node> images = children_named(root, "Image");
  const auto all_pixels = children_named(images.empty() ? pugi::xml_node() : images[0], "Pixels");
  if (all_pixels.empty()) return {.dialect = Dialect::Ome, .is_partial = true};  // It points to a companion file.
  const pugi::xml_node pixels = all_pixels[0];
  const auto size = [&](const char* name) { return whole_number(pixels.attribute(name).value(), name, 1); };
  const std::string order = pixels.attribute("DimensionOrder").value();
  if (!order.starts_with("XY") || !std::ranges::is_permutation(order, std::string_view("XYCZT")))
    throw Error("its OME description has the DimensionOrder '{:.20}'", order);
  TiffAxes axes{Dialect::Ome, std::max<int64_t>(size("SizeC") / samples, 1), size("SizeZ"), size("SizeT"),
                order.substr(2)};
  require_within_limit(axes);
  axes.is_partial = images.size() > 1;
  for (const pugi::xml_attribute attribute : pixels.attributes()) {
    const std::string name = attribute.name();
    if (name.starts_with("PhysicalSize") || name.starts_with("TimeIncrement")) axes.scales[name] = attribute.value();
  }
  list_ome_pages(axes, pixels, root.attribute("UUID").value());
  return axes;
}

/// Without `axes`, or with letters of its own, it says no more than the pages do.
TiffAxes parse_tifffile(const std::string& text, int64_t samples) {
  constexpr size_t kLongest = 1 << 16;  // Deeper nesting could exhaust the stack.
  const auto json = nlohmann::json::parse(text.size() > kLongest ? "" : text, nullptr, false);
  if (!json.contains("axes") || !json["axes"].is_string() || !json.contains("shape") || !json["shape"].is_array())
    return {};
  const std::string letters = json["axes"];
  if (letters.size() != json["shape"].size() || letters.find('Y') == std::string::npos) return {};
  TiffAxes axes{.dialect = Dialect::Tifffile, .order = ""};
  for (size_t i = letters.find('Y'); i-- > 0;) {
    const char axis = letters[i];
    if (axis == 'S' || (axis == 'C' && samples > 1 && json["shape"][i] == samples)) continue;
    if (!json["shape"][i].is_number() || std::string_view("CZT").find(axis) == std::string::npos ||
        axes.order.find(axis) != std::string::npos)
      return {};
    axes.order += axis;
    (axis == 'C'   ? axes.channels
     : axis == 'Z' ? axes.depth
                   : axes.frames) = whole_number(json["shape"][i].dump(), "shape", 1);
  }
  return axes;
}

std::string ome_result(const TiffAxes& axes, const RasterHeader& header) {
  pugi::xml_document document;
  document.append_child(pugi::node_declaration).append_attribute("version") = "1.0";
  pugi::xml_node root = document.append_child("OME");
  root.append_attribute("xmlns") = "http://www.openmicroscopy.org/Schemas/OME/2016-06";
  pugi::xml_node image = root.append_child("Image");
  image.append_attribute("ID") = "Image:0";
  pugi::xml_node pixels = image.append_child("Pixels");
  const auto set = [](pugi::xml_node node, const std::string& name, const auto& value) {
    node.append_attribute(name.c_str()) = fmt::format("{}", value).c_str();
  };
  set(pixels, "ID", "Pixels:0");
  set(pixels, "DimensionOrder", "XY" + axes.order);
  set(pixels, "Type", CV_MAT_DEPTH(header.type) == CV_8U ? "uint8" : "uint16");
  for (const auto& [name, size] : {std::pair<const char*, int64_t>("SizeX", header.size.width),
                                   {"SizeY", header.size.height},
                                   {"SizeC", CV_MAT_CN(header.type)},
                                   {"SizeZ", axes.depth},
                                   {"SizeT", axes.frames}})
    set(pixels, name, size);
  for (const auto& [name, value] : axes.scales) set(pixels, name, value);
  const pugi::xml_node channel = pixels.append_child("Channel");
  set(channel, "ID", "Channel:0:0");
  set(channel, "SamplesPerPixel", CV_MAT_CN(header.type));
  const bool is_in_order = axes.order.find('Z') < axes.order.find('T') || axes.depth == 1 || axes.frames == 1;
  for (int64_t page = 0; page < (is_in_order ? 1 : axes.depth * axes.frames); ++page) {
    const pugi::xml_node run = pixels.append_child("TiffData");
    set(run, "IFD", page);
    set(run, "FirstZ", page % axes.depth);
    set(run, "FirstT", page / axes.depth);
    set(run, "PlaneCount", is_in_order ? axes.depth * axes.frames : 1);
  }
  std::ostringstream text;
  document.save(text, "", pugi::format_raw);
  return text.str();
}

std::string tifffile_result(const TiffAxes& axes, const RasterHeader& header) {
  std::string letters;
  std::vector<int64_t> shape;
  const auto add = [&](char letter, int64_t extent, bool is_there) {
    if (!is_there) return;
    letters += letter;
    shape.push_back(extent);
  };
  add('T', axes.frames, axes.order.find('T') != std::string::npos);
  add('Z', axes.depth, axes.order.find('Z') != std::string::npos);
  add('Y', header.size.height, true);
  add('X', header.size.width, true);
  add('S', CV_MAT_CN(header.type), CV_MAT_CN(header.type) > 1);
  return nlohmann::ordered_json{{"shape", shape}, {"axes", letters}}.dump();
}

/// ImageJ spells the micrometre in many ways.
std::string usual_unit(const std::string& unit) {
  static const std::set<std::string> kMicrometres{"micron", "microns", "um", "\\u00B5m", "µm", "μm", "\xb5m"};
  return kMicrometres.contains(unit) ? "um" : unit;
}

/// How many of `to` one of `from` is. Empty if that is not known.
std::optional<double> conversion(const std::string& from, const std::string& to) {
  static const std::map<std::string, double> kMetres{{"pm", 1e-12}, {"Å", 1e-10}, {"nm", 1e-9}, {"um", 1e-6},
                                                     {"mm", 1e-3},  {"cm", 1e-2}, {"m", 1},     {"inch", 0.0254}};
  if (from == to) return 1;
  return kMetres.contains(from) && kMetres.contains(to) ? std::optional(kMetres.at(from) / kMetres.at(to))
                                                        : std::nullopt;
}

}  // namespace

TiffAxes TiffAxes::parse(const std::string& description, int64_t samples) {
  if (description.size() > kMostTextBytes)
    throw Error("its description has {} bytes; the limit is {}", description.size(), kMostTextBytes);
  const bool is_ome = description.starts_with('<') && trim(description).ends_with("OME>");
  TiffAxes axes = description.starts_with("ImageJ=") ? parse_imagej(description)
                  : is_ome                           ? parse_ome(description, samples)
                  : description.starts_with('{')     ? parse_tifffile(description, samples)
                                                     : TiffAxes();
  require_within_limit(axes);
  return axes;
}

std::string TiffAxes::describe_result(const RasterHeader& header) const {
  if (dialect == Dialect::Ome) return ome_result(*this, header);
  if (dialect == Dialect::Tifffile) return tifffile_result(*this, header);
  if (dialect == Dialect::None) return "";
  std::string text = fmt::format("ImageJ=1.11a\nimages={}\n", depth * frames);
  if (depth > 1) text += fmt::format("slices={}\n", depth);
  if (frames > 1) text += fmt::format("frames={}\nhyperstack=true\n", frames);
  for (const auto& [key, value] : scales) text += fmt::format("{}={}\n", key, value);
  return text;
}

int64_t TiffAxes::page_of(int64_t slice, int64_t channel) const {
  const int64_t plane = plane_number(*this, channel, slice % depth, slice / depth);
  return pages.empty() ? plane : pages.at(plane);
}

Spacing TiffAxes::spacing(double x_resolution, double y_resolution) const {
  const auto text = [&](const std::string& key, const std::string& otherwise) {
    return scales.contains(key) ? scales.at(key) : otherwise;
  };
  const auto number = [&](const char* key, double otherwise) {
    return parse_number(text(key, "")).value_or(otherwise);
  };
  const bool is_ome = dialect == Dialect::Ome;
  const std::string unit = usual_unit(is_ome ? text("PhysicalSizeXUnit", "um") : text("unit", "pixel"));
  const auto in_unit = [&](double size, const char* its_unit) {
    return size * conversion(usual_unit(text(its_unit, is_ome ? "um" : unit)), unit).value_or(0);
  };
  const Spacing found{
      is_ome ? number("PhysicalSizeX", 0) : 1 / x_resolution,
      in_unit(is_ome ? number("PhysicalSizeY", 0) : 1 / y_resolution, is_ome ? "PhysicalSizeYUnit" : "yunit"),
      depth == 1 ? 1
                 : in_unit(is_ome ? number("PhysicalSizeZ", 0) : std::abs(number("spacing", 1)),
                           is_ome ? "PhysicalSizeZUnit" : "zunit"),
      unit};
  const auto is_size = [](double size) { return size > 0 && std::isfinite(size); };
  return !unit.starts_with("pixel") && is_size(found.x) && is_size(found.y) && is_size(found.z) ? found : Spacing();
}

}  // namespace dyseg
