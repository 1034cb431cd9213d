#pragma once

#include <string>
#include <vector>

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

}  // namespace dyseg
