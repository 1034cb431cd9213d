#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include <dyseg/data/annotations/formats/json_formats.h>
#include <dyseg/data/images/raster_file.h>

namespace dyseg::annotations {
namespace {

class BitReader {
 public:
  explicit BitReader(const Json& bytes) : bytes_(bytes.size()) {
    for (size_t i = 0; i < bytes_.size(); ++i) {
      const double byte = number_of(bytes.at(i));
      if (byte < 0 || byte > 255 || byte != std::floor(byte)) throw Error("its rle holds {}, which is no byte", byte);
      bytes_[i] = static_cast<int64_t>(byte);
    }
  }

  int64_t take(int64_t bits) {
    if (at_ + bits > 8 * std::ssize(bytes_)) throw Error("its brush strokes are cut short");
    int64_t value = 0;
    for (; bits > 0; --bits, ++at_) value = value << 1 | (bytes_[at_ / 8] >> (7 - at_ % 8) & 1);
    return value;
  }

 private:
  std::vector<int64_t> bytes_;
  int64_t at_ = 0;
};

/// A brush is an RGBA picture whose alpha counts. After the sizes of its fields come stretches of samples: each a flag
/// for whether they are all equal, the choice of a length field, their count less one, and one value or each.
Runs brush_runs(const Json& bytes, cv::Size size) {
  BitReader bits(bytes);
  const int64_t samples = bits.take(32);
  if (samples != int64_t{4} * size.width * size.height)
    throw Error("its brush strokes are not for {} x {} pixels", size.width, size.height);
  const int64_t value_bits = bits.take(5) + 1;
  std::array<int64_t, 4> length_bits{};
  for (int64_t& width : length_bits) width = bits.take(4) + 1;
  std::vector<std::pair<int64_t, int64_t>> alphas;  // Each with its count of pixels.
  int64_t strongest = 1;
  for (int64_t at = 0; at < samples;) {
    const bool equal = bits.take(1) == 1;
    const int64_t end = std::min(samples, at + 1 + bits.take(length_bits[bits.take(2)]));
    while (at < end) {
      const int64_t value = bits.take(value_bits);
      const int64_t first = std::exchange(at, equal ? end : at + 1);
      if (at / 4 > first / 4) strongest = std::max(strongest, alphas.emplace_back(value, at / 4 - first / 4).first);
    }
  }
  Runs runs{{0}, size, true};
  for (const auto& [alpha, pixels] : alphas) {
    if ((2 * alpha > strongest) != (runs.lengths.size() % 2 == 0)) runs.lengths.push_back(0);
    runs.lengths.back() += pixels;
  }
  return runs;
}

/// Under "brushlabels", "polygonlabels", "labels" or their like.
const Json* labels_in(const Json& value) {
  for (const auto& item : value.items()) {
    if (item.key().ends_with("labels") && item.value().is_array() && !item.value().empty()) return &item.value();
  }
  return nullptr;
}

std::string only_label_in(const Json& value) {
  const Json* labels = labels_in(value);
  if (labels == nullptr || labels->size() > 1)
    throw Error("it has {}", labels == nullptr ? "no label" : "several labels");
  return label_of(labels->front());
}

/// Coordinates are percentages of the image's sides.
Region region_of(const Json& value, cv::Size size, const std::string& label) {
  const auto scaled = [&](const Json& x, const Json& y) {
    return checked_point(number_of(x) * size.width / 100, number_of(y) * size.height / 100);
  };
  if (has(value, "rle")) return {.label = label, .kind = Region::Kind::Runs, .runs = brush_runs(value["rle"], size)};
  if (has(value, "points")) {
    Region region{label, Region::Kind::Area};
    for (const Json& point : value["points"]) region.points.push_back(scaled(point.at(0), point.at(1)));
    if (region.points.size() < 3) throw Error("a polygon of '{}' has {} points", label, region.points.size());
    return region;
  }
  if (!has(value, "x")) throw Error("it is no brush, polygon, rectangle, ellipse or point");
  const cv::Point2d anchor = scaled(value["x"], value.at("y"));
  const double degrees = has(value, "rotation") ? number_of(value["rotation"]) : 0;
  if (has(value, "radiusX"))
    return ellipse_region(label, anchor, cv::Size2d(scaled(value["radiusX"], value.at("radiusY"))), degrees);
  if (has(value, "height"))
    return box_region(label, {anchor, cv::Size2d(scaled(value.at("width"), value["height"]))}, anchor, degrees);
  return {label, Region::Kind::Point, {anchor}};
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const bool escaped = text[i] == '%' && i + 2 < text.size() &&
                         std::from_chars(&text[i + 1], &text[i + 2] + 1, byte, 16).ptr == &text[i + 2] + 1;
    plain += escaped ? static_cast<char>(byte) : text[i];
    i += escaped ? 2 : 0;
  }
  return plain;
}

/// The path in an image's address, which is never fetched. Empty if it is something else.
std::string path_in(const Json& entry) {
  if (!entry.is_string()) return "";
  std::string_view address = entry.get_ref<const std::string&>();
  if (const size_t at = address.find("?d="); at != std::string::npos) address.remove_prefix(at + 3);
  if (const size_t at = address.find("://"); at != std::string::npos) address.remove_prefix(at + 3);
  std::string path = percent_decoded(address.substr(0, address.find('?')));
  return has_image_extension(path) ? path.erase(0, path.find_first_not_of('/')) : "";
}

/// A task's images, by their key in its data. A key may hold a list of them.
class TaskImages {
 public:
  explicit TaskImages(const Json& data) {
    for (const auto& entry : data.items()) {
      std::vector<std::string> paths;
      for (const Json& item : entry.value().is_array() ? entry.value() : Json::array({entry.value()}))
        paths.push_back(path_in(item));
      if (!paths.empty() && std::ranges::count(paths, "") == 0) by_key_[entry.key()] = paths;
    }
    if (by_key_.empty()) throw Error("its data names no image");
  }

  const std::string& first() const { return by_key_.begin()->second[0]; }
  /// Those that count as annotated even without a region. Among several keys, one may only be there to look at.
  std::vector<std::string> certain() const {
    return by_key_.size() == 1 ? by_key_.begin()->second : std::vector<std::string>();
  }

  const std::string& of(const Json& result) const {
    const std::string name = result.value("to_name", "");
    const auto paths = by_key_.size() == 1 ? by_key_.begin() : by_key_.find(name);
    if (paths == by_key_.end()) {
      throw Error(
          "it shows several images, and a region is on '{}', which is no key of its data. Name each Image tag as its "
          "key, "
          "in to_name too",
          name);
    }
    const auto index = has(result, "item_index") ? result["item_index"].get<size_t>() : 0;
    if (index >= paths->second.size()) throw Error("a region is on image {} of {}", index + 1, paths->second.size());
    return paths->second[index];
  }

 private:
  std::map<std::string, std::vector<std::string>> by_key_;
};

/// The one that is marked as the ground truth, or else the last. Null if there is none.
const Json* chosen_among(const Json& all, const std::string& image, Remarks& remarks) {
  std::vector<const Json*> done;
  for (const Json& each : all) {
    if (each.value("ground_truth", false)) return &each;
    if (!each.value("was_cancelled", false)) done.push_back(&each);
  }
  if (done.empty()) remarks.add(kUnannotatedRemark, image);
  if (done.size() > 1)
    remarks.add("Of a task's several annotations, the last is used. Mark another as the ground truth to use that.",
                image);
  return done.empty() ? nullptr : done.back();
}

void add_region(const Json& result, size_t number, Annotation& annotation, AnnotationFile& file) {
  const Json& value = result["value"];
  const auto region = [&](const std::string& label) {
    const cv::Size size = size_of(result.at("original_width"), result.at("original_height"));
    if (!annotation.size.empty() && size != annotation.size)
      throw Error("it was drawn on another size than the others");
    annotation.size = size;
    return region_of(value, size, label);
  };
  const auto stand_in = [&] {
    try {
      return plainly([&] { return region(""); })();
    } catch (const Error&) {
      if (annotation.size.empty()) throw;
      return extent_in(value.at("points"), cv::Point2d(annotation.size.width, annotation.size.height) / 100);
    }
  };
  file.add_shape(
      annotation,
      [&] {
        return item_name(fmt::format("{}, on {}", annotation.source, annotation.image), "region", number, result);
      },
      plainly([&] { return region(only_label_in(value)); }), plainly(stand_in));
}

/// Unlike a relation, a choice or a span of text.
bool is_on_an_image(const Json& result) {
  if (!has(result, "value")) return false;
  return has(result, "original_width") || std::ranges::any_of(std::array{"x", "points", "rle"}, [&](const char* key) {
           return has(result["value"], key);
         });
}

void add_task(const Json& task, const std::string& source, AnnotationFile& file) {
  const TaskImages images(task.at("data"));
  const Json* chosen =
      chosen_among(task.at(has(task, "completions") ? "completions" : "annotations"), images.first(), file.remarks);
  if (chosen == nullptr) return;
  std::map<std::string, Annotation> by_image;
  const auto on = [&](const std::string& image) -> Annotation& {
    return by_image.try_emplace(image, Annotation{source, image}).first->second;
  };
  for (const std::string& image : images.certain()) on(image);

  // A shape whose label has a control of its own is there twice, under one id.
  std::set<std::string> labelled;
  const auto id_of = [](const Json& result) { return result.value("id", Json()).dump(); };
  for (const Json& result : chosen->at("result")) {
    if (has(result, "id") && has(result, "value") && labels_in(result["value"]) != nullptr)
      labelled.insert(id_of(result));
  }
  size_t number = 0;
  for (const Json& result : chosen->at("result")) {
    ++number;
    if (is_on_an_image(result) && (labels_in(result["value"]) != nullptr || !labelled.contains(id_of(result))))
      add_region(result, number, on(images.of(result)), file);
  }
  if (by_image.empty()) file.remarks.add(kUnannotatedRemark, images.first());
  for (auto& [image, annotation] : by_image) file.annotations.push_back(std::move(annotation));
}

}  // namespace

AnnotationFile from_label_studio(const Json& root, const std::string& source) {
  AnnotationFile file;
  for (size_t i = 0; i < (root.is_array() ? root.size() : 1); ++i) {
    const Json& task = root.is_array() ? root[i] : root;
    file.attempt([&] { return item_name(source, "task", i + 1, task); },
                 plainly([&] { add_task(task, source, file); }));
  }
  return file;
}

}  // namespace dyseg::annotations
