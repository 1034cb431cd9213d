#pragma once

#include <string>
#include <vector>

namespace dyseg {

/// UTF-8 text with "\n" line ends, from a file in UTF-8 or, by its byte order mark, UTF-16.
std::string read_text(const std::string& path);

struct TextLine {
  std::string text;  ///< Without the space around it.
  int64_t number;
};
/// The lines that are not blank.
std::vector<TextLine> read_lines(const std::string& path);

}  // namespace dyseg
