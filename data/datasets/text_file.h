#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dyseg {

constexpr uint64_t kMostTextBytes = uint64_t{1} << 30;

struct TextOptions {
  std::string encoding = {};  ///< iconv's name for that of a file that is not UTF-8 or UTF-16. Without one, it is GBK.
  std::vector<std::string>* warnings = nullptr;  ///< If null, they are logged.
  uint64_t most_bytes = kMostTextBytes;
  bool can_name_encoding = true;
};

/// Throws InputError unless it is empty or known.
void check_encoding(const std::string& name);

/// UTF-8 text with "\n" line ends.
std::string read_text(const std::string& path, const TextOptions& options = {});

struct TextLine {
  std::string text;  ///< Without the space around it.
  int64_t number;
};
/// The lines that are not blank.
std::vector<TextLine> lines_of(const std::string& whole);
inline std::vector<TextLine> read_lines(const std::string& path, const TextOptions& options = {}) {
  return lines_of(read_text(path, options));
}

}  // namespace dyseg
