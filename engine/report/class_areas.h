#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <dyseg/framework/support/files.h>

namespace dyseg {

/// A table with a row for each image and class, in which no name can act as a spreadsheet's formula.
class ClassAreas {
 public:
  ClassAreas(const std::string& path, std::vector<std::string> class_names);

  /// `pixels` has a count for each class.
  void add(const std::string& image, std::span<const int64_t> pixels, int64_t total);
  void finish() { file_.commit(); }

 private:
  OutputFile file_;
  std::vector<std::string> class_names_;
};

}  // namespace dyseg
