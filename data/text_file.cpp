#include <iconv.h>

#include <dyseg/data/text_file.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/files.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

std::string from_utf16(const std::string& path, std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw InputError("{}: cannot convert UTF-16. Save it as UTF-8.", path);
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0)
    throw InputError("{}: the UTF-16 text is damaged at byte {}. Save it as UTF-8.", path, bytes.size() - in_left);
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string read_text(const std::string& path) {
  std::string bytes = read_file(path);
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) bytes = from_utf16(path, std::move(bytes));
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
  for (const std::string& line : split(read_text(path), "\n")) {
    ++number;
    if (!trim(line).empty()) lines.push_back({std::string(trim(line)), number});
  }
  return lines;
}

}  // namespace dyseg
