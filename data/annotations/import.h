#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dyseg {

struct ImportOptions {
  std::string source;  ///< An export's folder, or one of its files.
  std::string output;
  std::string images = {};  ///< Where the images are, if not beside the annotations.
  std::string encoding = {};
  bool smallest_on_top = false;
};

struct ImportResult {
  int64_t masks;
  std::vector<std::string> class_names;
};

/// Fills `output` with images/, labels/, class_names.txt and perhaps splits.txt. A class list that is there already
/// keeps its ids, and new names join its end. It goes on past bad files, then throws InputError.
ImportResult import_annotations(const ImportOptions& options);

}  // namespace dyseg
