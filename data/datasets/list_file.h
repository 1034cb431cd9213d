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
};

/// Reads lines of "image label", with paths under `root`. Where `separator` does not split a line into two files that
/// exist, white space, a comma and a semicolon are tried.
Listing read_list_file(const std::string& path, const std::string& root, Labels labels,
                       const std::string& separator = " ");

/// The image files at any depth, sorted. Hidden names, and folders named in `skipped`, are passed over.
std::vector<std::string> images_under(const std::string& folder, const std::vector<std::string>& skipped = {});

}  // namespace dyseg
