#pragma once

#include <cstdint>
#include <memory>
#include <streambuf>
#include <string>
#include <string_view>
#include <vector>

#include <dyseg/framework/support/files.h>

namespace dyseg {

constexpr uint64_t kMostTextBytes = uint64_t{1} << 30;

struct TextOptions {
  std::string encoding = {};  ///< iconv's name for it; by default UTF-8. A byte order mark overrules it.
  uint64_t most_bytes = kMostTextBytes;
  bool can_name_encoding = true;
};

/// Throws InputError unless it is empty or known.
void check_encoding(const std::string& name);
/// Whether it can stand on a line of a list.
bool is_one_line_of_utf8(std::string_view text);
constexpr const char* kUnlistableName =
    "a list cannot hold this name, which is not UTF-8 or has a line break. Rename the file; convmv converts the names "
    "in a whole folder";

/// A file's text as UTF-8, a piece at a time. Reading throws InputError. It can go back to its start, and nowhere else.
class TextStream : public std::streambuf {
 public:
  TextStream(std::string path, TextOptions options);

 protected:
  int_type underflow() override;
  pos_type seekpos(pos_type position, std::ios_base::openmode mode) override;

 private:
  [[noreturn]] void refuse() const;

  std::string path_;
  TextOptions options_;
  InputFile file_;
  uint64_t start_ = 0, offset_ = 0;
  std::shared_ptr<void> converter_;
  std::string text_;
};

/// UTF-8 text with "\n" line ends.
std::string read_text(const std::string& path, const TextOptions& options = {});

/// The cells of a line of CSV, without their quotes and the space around them.
std::vector<std::string> cells_of(std::string_view line, char separator);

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
