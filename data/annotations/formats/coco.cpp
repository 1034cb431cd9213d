#include <filesystem>
#include <istream>
#include <map>
#include <set>

#include <dyseg/data/annotations/formats/json_formats.h>
#include <dyseg/framework/error.h>

namespace dyseg::annotations {
namespace {

/// COCO packs each run into 5-bit groups from '0' on, and from the fourth run on stores the change from two runs back.
std::vector<int64_t> unpack_runs(const std::string& text) {
  std::vector<int64_t> runs;
  for (size_t at = 0; at < text.size();) {
    int64_t run = 0;
    int shift = 0;
    int group = 0x20;
    for (; (group & 0x20) != 0; shift += 5) {
      if (at == text.size() || shift > 35) throw Error("its run-length mask is damaged");
      group = text[at++] - '0';
      run += int64_t{group & 0x1f} << shift;
    }
    if ((group & 0x10) != 0) run -= int64_t{1} << shift;
    runs.push_back(std::clamp<int64_t>(run + (runs.size() > 2 ? runs[runs.size() - 2] : 0), -1, int64_t{1} << 40));
  }
  return runs;
}

Runs runs_of(const Json& segmentation, cv::Size image) {
  const Json& counts = segmentation.at("counts");
  Runs runs{.grid =
                has(segmentation, "size") ? size_of(segmentation["size"].at(1), segmentation["size"].at(0)) : image};
  if (counts.is_string()) {
    runs.lengths = unpack_runs(counts.get<std::string>());
  } else {
    for (const Json& run : counts) runs.lengths.push_back(static_cast<int64_t>(std::clamp(number_of(run), -1.0, 1e12)));
  }
  runs.check();
  return runs;
}

Region area_of(const Json& polygon, const std::string& label) {
  if (polygon.size() < 6 || polygon.size() % 2 != 0)
    throw Error("a polygon of '{}' has {} coordinates", label, polygon.size());
  Region region{label, Region::Kind::Area};
  for (size_t i = 0; i < polygon.size(); i += 2) region.points.push_back(point_of(polygon.at(i), polygon.at(i + 1)));
  return region;
}

/// Some tools write an id as text here and as a number there.
std::string id_of(const Json& id) { return id.is_string() ? id.get<std::string>() : id.dump(); }

/// CVAT writes a turned box upright, with its degrees among the attributes.
Region box_of(const Json& entry, const std::string& label) {
  const auto [x, y, width, height] = entry.at("bbox").get<std::array<Json, 4>>();
  const cv::Rect2d box(point_of(x, y), cv::Size2d(point_of(width, height)));
  const bool is_turned = has(entry, "attributes") && has(entry["attributes"], "rotation");
  return box_region(label, box, (box.tl() + box.br()) / 2, is_turned ? number_of(entry["attributes"]["rotation"]) : 0);
}

/// Calls `take` with each item of these lists at the top of the file, and holds one at a time.
void read_lists(std::streambuf& json, const std::set<std::string>& names,
                const std::function<void(const std::string& list, size_t number, const Json& item)>& take) {
  using Event = Json::parse_event_t;
  json.pubseekpos(0);
  std::istream text(&json);
  std::string list;
  size_t number = 0;
  std::ignore = Json::parse(text, [&](int depth, Event event, const Json& value) {
    if (depth == 1 && event == Event::key) {
      list = names.contains(value.get<std::string>()) ? value.get<std::string>() : "";
      number = 0;
    }
    if (list.empty()) return depth == 0;
    if (depth != 2 || (event != Event::object_end && event != Event::array_end && event != Event::value)) return true;
    take(list, ++number, value);
    return false;
  });
}

class Reader {
 public:
  Reader(std::streambuf& json, const std::string& source) : source_(source) {
    std::vector<Json> categories;
    read_lists(json, {"images", "categories", kOwnClasses},
               [&](const std::string& list, size_t number, const Json& item) {
                 if (list == "images") add_image(item, number);
                 if (list == "categories") categories.push_back(item);
                 if (list == kOwnClasses) file.labels.push_back(label_of(item));
               });
    for (const Json& category : categories) labels_[id_of(category.at("id"))] = label_of(category.at("name"));
    read_lists(json, {"annotations"},
               [&](const std::string& /*list*/, size_t number, const Json& entry) { add_annotation(entry, number); });
    file.lists_background = !file.labels.empty();
    if (file.labels.empty()) list_labels(categories);
  }

  AnnotationFile file;

 private:
  void list_labels(const std::vector<Json>& categories) {
    std::set<std::string> parents;
    for (const Json& category : categories) parents.insert(id_of(category.value("supercategory", Json())));
    for (const Json& category : categories) {
      const std::string id = id_of(category["id"]);
      // Roboflow lists the project itself, above all its classes.
      const bool only_a_parent = category.value("supercategory", Json()) == "none" &&
                                 parents.contains(id_of(category["name"])) && !used_.contains(id);
      if (!only_a_parent) file.labels.push_back(labels_[id]);
    }
  }

  void add_image(const Json& image, size_t number) {
    if (has(image, "id") && images_.contains(id_of(image["id"])))
      throw Error("two images have the id {}, so their annotations cannot be told apart", image["id"].dump());
    file.attempt([&] { return item_name(source_, "image", number, image); }, plainly([&] {
                   Annotation annotation{
                       .source = source_, .image = image.at("file_name").get<std::string>(), .regions = Regions(disk_)};
                   if (has(image, "width")) annotation.size = size_of(image["width"], image.at("height"));
                   annotation.subset = stem_.substr(stem_.starts_with("instances_") ? stem_.find('_') + 1 : 0);
                   images_.emplace(id_of(image.at("id")), file.annotations.size());
                   file.annotations.push_back(std::move(annotation));
                 }));
  }

  void add_annotation(const Json& entry, size_t number) {
    const auto image = has(entry, "image_id") ? images_.find(id_of(entry["image_id"])) : images_.end();
    if (image == images_.end())
      return file.remarks.add("Annotations of images that are not listed are left out.",
                              item_name(source_, "annotation", number, entry));
    Annotation& annotation = file.annotations[image->second];
    const auto what = [&] {
      return item_name(fmt::format("{}, on {}", source_, annotation.image), "annotation", number, entry);
    };
    if (has(entry, "segments_info")) return add_segments(entry, what, annotation);

    // `shape` makes a region with a label. `points` may show where a broken one lies.
    const auto add = [&](const std::function<Region(const std::string&)>& shape, const Json& points) {
      const auto stand_in = [&] {
        try {
          return plainly([&] { return shape(""); })();
        } catch (const Error&) {
          return has(entry, "bbox") && !entry["bbox"].empty() ? extent_of(box_of(entry, "").points) : extent_in(points);
        }
      };
      file.add_shape(annotation, what, plainly([&] { return shape(label_in(entry)); }), plainly(stand_in));
    };
    if (!has(entry, "segmentation") || entry["segmentation"].empty()) {
      if (has(entry, "bbox")) file.remarks.add(kBoxRemark, annotation.image);
      return add([&](const std::string& label) { return box_of(entry, label); }, {});
    }
    const Json& segmentation = entry["segmentation"];
    if (segmentation.is_object()) {
      const auto runs = [&](const std::string& label) {
        return Region{.label = label, .kind = Region::Kind::Runs, .runs = runs_of(segmentation, annotation.size)};
      };
      return add(runs, {});
    }
    const auto add_polygon = [&](const Json& polygon) {
      add([&](const std::string& label) { return area_of(polygon, label); }, polygon);
    };
    if (!segmentation.front().is_array()) return add_polygon(segmentation);
    for (const Json& polygon : segmentation) add_polygon(polygon);
  }

  /// Their picture lies in a folder that is named as the JSON file is.
  void add_segments(const Json& entry, const AnnotationFile::Name& what, Annotation& annotation) {
    annotation.segment_file =
        std::filesystem::path(source_).replace_extension() / entry.at("file_name").get<std::string>();
    annotation.subset = stem_.starts_with("panoptic_") ? stem_.substr(stem_.find('_') + 1) : "";
    for (const Json& segment : entry["segments_info"]) {
      const auto region = [&](const std::string& label) {
        return Region{.label = label, .kind = Region::Kind::Segment, .segment = segment.at("id").get<int64_t>()};
      };
      file.add_shape(annotation, what, plainly([&] { return region(label_in(segment)); }),
                     plainly([&] { return region(""); }));
    }
  }

  const std::string& label_in(const Json& entry) {
    const auto label = labels_.find(id_of(entry.at("category_id")));
    if (label == labels_.end()) throw Error("its category {} is not listed", id_of(entry["category_id"]));
    used_.insert(label->first);
    return label->second;
  }

  const std::string& source_;
  std::string stem_ = std::filesystem::path(source_).stem();
  Regions::Disk disk_ = Regions::open_disk();
  std::map<std::string, std::string> labels_;
  std::map<std::string, size_t> images_;
  std::set<std::string> used_;
};

}  // namespace

AnnotationFile from_coco(std::streambuf& json, const std::string& source) {
  AnnotationFile file = std::move(Reader(json, source).file);
  // In a panoptic file, an image without an entry has no labels at all.
  const auto is_plain = [](const Annotation& annotation) { return annotation.segment_file.empty(); };
  if (std::ranges::all_of(file.annotations, is_plain)) return file;
  for (const Annotation& annotation : file.annotations) {
    if (is_plain(annotation)) file.remarks.add(kUnannotatedRemark, annotation.image);
  }
  std::erase_if(file.annotations, is_plain);
  return file;
}

}  // namespace dyseg::annotations
