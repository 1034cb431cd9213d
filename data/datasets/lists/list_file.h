#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dyseg/data/datasets/folders.h>

namespace dyseg {

struct FilePair {
  std::string image;
  std::string label;  ///< Empty if there is none.
};

enum class Labels { Required, Ignored };

struct Listing {
  /// Throws one InputError for all the faults.
  void require_complete() const;

  std::vector<FilePair> pairs = {};
  std::vector<std::string> faults = {};  ///< Each names an entry that was left out, and why.
  std::vector<std::string> warnings = {};
  std::string source = {};   ///< The list's file, if there is one.
  std::string shifted = {};  ///< Says which pairs look shifted, if any do.
};

/// Reads lines of "image label", with paths under `root`. Where `separator` does not split a line into two files that
/// exist, white space, a comma and a semicolon are tried. Comments, empty rows and a title are passed over. A header
/// may say which columns hold the two.
Listing read_list_file(const std::string& path, const std::string& root, Labels labels,
                       const std::string& separator = " ", const std::string& encoding = "");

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
