#include <filesystem>
#include <map>
#include <set>

#include <dyseg/data/annotations/json_formats.h>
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

class Reader {
 public:
  Reader(const Json& root, const std::string& source) : source_(source) {
    add_categories(root);
    size_t number = 0;
    for (const Json& image : root.at("images")) {
      if (has(image, "id") && images_.contains(id_of(image["id"])))
        throw Error("two images have the id {}, so their annotations cannot be told apart", image["id"].dump());
      attempt(file, source, "image", ++number, image, [&] { add_image(image); });
    }
    number = 0;
    for (const Json& entry : root.at("annotations")) add_annotation(entry, ++number);
  }

  AnnotationFile file;

 private:
  void add_categories(const Json& root) {
    std::set<std::string> parents;
    std::set<std::string> used;
    for (const Json& category : root.at("categories")) parents.insert(id_of(category.value("supercategory", Json())));
    for (const Json& entry : root.at("annotations")) {
      if (has(entry, "category_id")) used.insert(id_of(entry["category_id"]));
    }
    for (const Json& category : root["categories"]) {
      const std::string id = id_of(category.at("id"));
      labels_[id] = label_of(category.at("name"));
      // Roboflow lists the project itself, above all its classes.
      const bool only_a_parent = category.value("supercategory", Json()) == "none" &&
                                 parents.contains(id_of(category["name"])) && !used.contains(id);
      if (!only_a_parent) file.labels.push_back(labels_[id]);
    }
  }

  void add_image(const Json& image) {
    Annotation annotation{source_, image.at("file_name").get<std::string>()};
    if (has(image, "width")) annotation.size = size_of(image["width"], image.at("height"));
    const std::string stem = std::filesystem::path(source_).stem();
    annotation.subset = stem.substr(stem.starts_with("instances_") ? stem.find('_') + 1 : 0);
    images_.emplace(id_of(image.at("id")), file.annotations.size());
    file.annotations.push_back(std::move(annotation));
  }

  void add_annotation(const Json& entry, size_t number) {
    attempt(file, source_, "annotation", number, entry, [&] {
      const std::string image = id_of(entry.at("image_id"));
      const std::string category = id_of(entry.at("category_id"));
      if (!images_.contains(image)) throw Error("its image {} is not listed", image);
      Annotation& annotation = file.annotations[images_[image]];
      if (!labels_.contains(category)) throw Error("its category {} on {} is not listed", category, annotation.image);
      add_regions(entry, number, labels_[category], annotation);
    });
  }

  void add_regions(const Json& entry, size_t number, const std::string& label, Annotation& annotation) {
    const auto add = [&](const std::function<Region()>& make) {
      attempt(file, fmt::format("{}, on {}", source_, annotation.image), "annotation", number, entry,
              [&] { annotation.regions.push_back(make()); });
    };
    if (!has(entry, "segmentation") || entry["segmentation"].empty()) {
      return add([&] {
        const auto [x, y, width, height] = entry.at("bbox").get<std::array<Json, 4>>();
        file.remarks.add(kBoxRemark, annotation.image);
        return box_region(label, {point_of(x, y), cv::Size2d(point_of(width, height))});
      });
    }
    const Json& segmentation = entry["segmentation"];
    if (segmentation.is_object())
      return add([&] {
        return Region{.label = label, .kind = Region::Kind::Runs, .runs = runs_of(segmentation, annotation.size)};
      });
    if (!segmentation.front().is_array()) return add([&] { return area_of(segmentation, label); });
    for (const Json& polygon : segmentation) add([&] { return area_of(polygon, label); });
  }

  const std::string& source_;
  std::map<std::string, std::string> labels_;
  std::map<std::string, size_t> images_;
};

}  // namespace

AnnotationFile from_coco(const Json& root, const std::string& source) { return std::move(Reader(root, source).file); }

}  // namespace dyseg::annotations
