#pragma once

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/label_file.h>

namespace dyseg {

/// Of the outlines in VOC's masks, which are ignored.
inline const StoredLabel kVocBorder = StoredLabel::of_color(224, 224, 192);

// As labelme names them.
constexpr const char* kIgnoredLabel = "__ignore__";
constexpr const char* kBackgroundLabel = "_background_";

bool is_background_name(const std::string& name);
/// Whether the names are only the classes' numbers, or there are none.
bool only_counts(const std::vector<std::string>& names);

/// Classes in the order of their ids, as a labelling tool lists them.
struct ClassTable {
  /// One name a line, which may follow labelme's __ignore__; CVAT's labelmap.txt; Roboflow's _classes.csv; or nnU-Net's
  /// dataset.json.
  static ClassTable parse(const std::vector<TextLine>& lines, const std::string& path);
  static ClassTable read(const std::string& path, const TextOptions& options) {
    return parse(read_lines(path, options), path);
  }
  /// The first file in `folder` with one of the usual names. Empty if there is none.
  static ClassTable find(const std::string& folder, const TextOptions& options);

  /// From each colour to its class.
  std::map<StoredLabel, uint16_t> color_map() const;

  std::string path = {};
  std::vector<std::string> names = {};
  std::vector<StoredLabel> colors = {};  ///< One for each name, or none.
  std::optional<int64_t> ignored = {};   ///< A stored value that is no class.
};

/// Says where two lists of names first differ. Empty if they do not, or if one of them only counts.
std::optional<std::string> class_disagreement(const std::vector<std::string>& a, const std::string& a_is,
                                              const std::vector<std::string>& b, const std::string& b_is);

}  // namespace dyseg
