// What the writers of the three formats share.
#pragma once

#include <dyseg/data/polygons/patches.h>
#include <dyseg/data/polygons/polygon_files.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {

struct PolygonJob {
  /// Whether class 0 is called so. It is what lies between the polygons.
  bool is_background(uint16_t id) const;
  bool is_too_small(const MaskPatch& patch) const { return !patch.is_piece && patch.pixels() < options.min_area; }
  /// Of the formats that have no need of the background, or of pixels without data.
  bool leaves_out(const MaskPatch& patch) const {
    return patch.value >= names.size() || is_background(patch.value) || is_too_small(patch);
  }
  /// The entry by which an import gives each class its id again.
  std::string classes_entry() const;

  PolygonOptions options;
  std::string folder;
  std::vector<std::string> names;
};

/// The items of a JSON list, which wait on the disk.
class WaitingItems {
 public:
  explicit WaitingItems(const std::string& path) : file_(path + ".items") {}

  void add(const std::string& item);
  /// The last comes first. Returns whether `output`'s list then has any, given whether it had.
  bool copy_to(OutputFile& output, bool has_items);

 private:
  OutputFile file_;
  uint64_t bytes_ = 0;
};

/// As JSON text, from the folder of `file`.
std::string path_from(const std::string& file, const std::string& image);

std::unique_ptr<PolygonFiles> open_labelme_files(PolygonJob job);
std::unique_ptr<PolygonFiles> open_coco_file(PolygonJob job, int number);
std::unique_ptr<PolygonFiles> open_geojson_files(PolygonJob job);

}  // namespace dyseg
