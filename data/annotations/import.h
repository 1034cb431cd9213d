#pragma once

#include <string>

namespace dyseg {

struct ImportOptions {
  std::string source;  ///< A folder of labelme files, or one JSON file.
  std::string output;
  std::string images = {};  ///< Where the images are, if not beside the JSON.
};

/// Fills `output` with images/, labels/ and class_names.txt. A class list that is there already keeps its ids, and new
/// names join its end. It goes on past bad files, then throws InputError.
void import_annotations(const ImportOptions& options);

}  // namespace dyseg
