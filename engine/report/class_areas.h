#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace dyseg {

/// A table with a row for each image and class, in which no name can act as a spreadsheet's formula.
class ClassAreas {
 public:
  explicit ClassAreas(std::vector<std::string> class_names) : class_names_(std::move(class_names)) {}

  /// `pixels` has a count for each class.
  void add(const std::string& image, std::span<const int64_t> pixels);
  const std::string& csv() const { return csv_; }

 private:
  std::vector<std::string> class_names_;
  std::string csv_ = "image,class_id,class_name,pixels,share\r\n";
};

}  // namespace dyseg
