#include <algorithm>
#include <optional>
#include <sstream>

#include <iconv.h>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// As UTF-8. Empty unless the bytes are valid in `encoding`.
std::optional<std::string> decoded(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return in_left == 0 ? std::optional(text) : std::nullopt;
}

std::vector<const char*> likely_encodings(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return {"UTF-16"};
  if (bytes.size() >= 4 && bytes[0] != 0 && bytes[1] == 0 && bytes[3] == 0) return {"UTF-16LE"};
  if (bytes.size() >= 4 && bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0) return {"UTF-16BE"};
  return {"UTF-8", "GB18030"};
}

/// Bytes in no known encoding stay as they are, which is how Linux names files.
std::string as_utf8(std::string bytes) {
  if (std::all_of(bytes.begin(), bytes.end(), [](unsigned char byte) { return byte > 0 && byte < 128; })) return bytes;
  for (const char* encoding : likely_encodings(bytes)) {
    if (auto text = decoded(bytes, encoding)) return std::move(*text);
  }
  return bytes;
}

}  // namespace

std::string read_text(const std::string& path, uint64_t most_bytes) {
  const InputFile file(path);
  const uint64_t limit = std::min(most_bytes, kMostTextBytes);
  if (file.size() > limit) throw InputError("{}: it has {} bytes; the limit is {}", path, file.size(), limit);
  std::string bytes = as_utf8(file.head(limit));
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  if (bytes.find('\0') != std::string::npos)
    throw InputError("{}: expected a text file in UTF-8, found binary data", path);
  std::string text;
  text.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') text.push_back(bytes[i] == '\r' ? '\n' : bytes[i]);
  }
  return text;
}

std::vector<TextLine> read_lines(const std::string& path) {
  std::vector<TextLine> lines;
  int64_t number = 0;
  std::istringstream text(read_text(path));
  for (std::string line; std::getline(text, line);) {
    ++number;
    if (!trim(line).empty()) lines.push_back({std::string(trim(line)), number});
  }
  return lines;
}

}  // namespace dyseg
