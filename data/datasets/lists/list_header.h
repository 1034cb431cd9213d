#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/lists/list_file.h>

namespace dyseg {

/// Unlike a row that starts with a spreadsheet's error, such as #N/A.
bool is_comment(const std::string& line);

/// The names of a list's columns, as pandas or a spreadsheet writes them.
class ListHeader {
 public:
  /// Empty unless the line has several cells, and one names images or labels or all are numbers.
  static std::optional<ListHeader> parse(const std::string& line, const std::string& separator);

  /// A row's two cells. Empty if the header has only two columns, or the row has another count. Throws Error if the
  /// columns could be taken in several ways, or if the rows are of several splits.
  std::optional<FilePair> image_and_label(const std::string& line, Labels labels);
  bool has_label_first() const;

 private:
  ListHeader(std::vector<std::string> names, size_t width, char separator)
      : names_(std::move(names)), width_(width), separator_(separator) {}
  void choose_columns(const std::vector<std::string>& cells, Labels labels);

  std::vector<std::string> names_;
  size_t width_;  // With the nameless cells at its end.
  char separator_;
  std::optional<size_t> image_, label_;
  std::vector<Split> splits_;  // What each column has said so far.
};

}  // namespace dyseg
