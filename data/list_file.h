#pragma once

#include <string>
#include <vector>

namespace dyseg {

struct FilePair {
  std::string image;
  std::string label;  ///< Empty if there is none.
};

enum class Labels { Required, Ignored };

/// Reads lines of "image label", with paths under `root`. Where `separator` does not split a line into two files that
/// exist, white space, a comma and a semicolon are tried. Throws one InputError for all the lines that are wrong.
std::vector<FilePair> read_list_file(const std::string& path, const std::string& root, Labels labels,
                                     const std::string& separator = " ");

}  // namespace dyseg
