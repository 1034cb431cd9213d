#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dyseg {

constexpr uint64_t kMostTextBytes = uint64_t{1} << 30;

/// UTF-8 text with "\n" line ends, from a file in UTF-8, UTF-16 or GBK.
std::string read_text(const std::string& path, uint64_t most_bytes = kMostTextBytes);

struct TextLine {
  std::string text;  ///< Without the space around it.
  int64_t number;
};
/// The lines that are not blank.
std::vector<TextLine> read_lines(const std::string& path);

}  // namespace dyseg
