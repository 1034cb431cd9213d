#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/annotations/import.h>
#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/framework/support/output_folder.h>

namespace dyseg {

/// The folder that an import fills. What is there already stays, but for the masks of images that come again. One
/// that was corrected by hand stays too, unless its annotation has changed: then it is set aside.
class ImportedSet {
 public:
  /// An image file, or else the bytes of one.
  struct Image {
    std::string file, bytes;
    std::filesystem::path name;  ///< Below the export's folder.
  };

  ImportedSet(const ImportOptions& options, Remarks& remarks);

  /// Names that `source` lists in this order. If `with_background`, the first is that.
  void add_classes(const std::vector<std::string>& names, const std::string& source, bool with_background = false);
  /// The list is saved before a new id is used, so that no mask is ever without its meaning.
  uint16_t id_of(const std::string& name) { return id_of(name, false); }
  const std::vector<std::string>& class_names() const { return classes_; }
  void protect(const std::string& input) { files_.protect(input); }
  /// Copies the image in, and writes the mask that `draw` makes for its size. Throws InputError.
  void add(Image image, Split split, const std::function<cv::Mat(cv::Size)>& draw);
  /// Returns the count of masks.
  int64_t finish();

 private:
  std::filesystem::path free_name(const Image& image);
  uint16_t id_of(const std::string& name, bool is_listed);
  void save_classes();

  std::filesystem::path folder_;
  Remarks& remarks_;
  OutputFolder files_;
  std::vector<std::string> classes_, saved_classes_;
  bool has_own_classes_;
  std::map<std::string, std::string> earlier_;  // By name without the extension, as is `taken_`.
  std::set<std::string> taken_, originals_;
  std::map<std::string, Split> splits_;
};

}  // namespace dyseg
