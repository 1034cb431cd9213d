// How a YOLO export lies in its folder: Ultralytics' data.yaml, or Darknet's obj.data as CVAT writes it.
#pragma once

#include <filesystem>
#include <map>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/text_file.h>

namespace dyseg {

class YoloFolder {
 public:
  /// `configs` are the YAML files that may describe it.
  YoloFolder(std::filesystem::path root, const std::vector<std::string>& configs, TextOptions text);

  /// Empty if it is no YOLO export.
  const std::vector<std::string>& names() const { return names_; }
  /// By the export's lists and folders. Throws InputError if a list is missing.
  void read_splits();
  Split split_of(const std::string& image) const;

  /// As Ultralytics has it: the last folder "images" becomes "labels". Or else it lies beside the image.
  static std::filesystem::path label_of(const std::string& image);

 private:
  void read_darknet_files();
  std::filesystem::path find(std::string named, const std::filesystem::path& base) const;

  std::filesystem::path root_, config_;
  TextOptions text_;
  std::vector<std::string> names_;
  std::multimap<Split, std::string> sources_;
  std::map<std::filesystem::path, Split> splits_;  // Of images, and of folders.
};

}  // namespace dyseg
