#include <algorithm>
#include <optional>
#include <sstream>

#include <iconv.h>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// As UTF-8. Empty unless the bytes are valid in `encoding`.
std::optional<std::string> decoded(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  const auto beyond_ascii = std::ranges::count_if(bytes, [](unsigned char byte) { return byte >= 128; });
  std::string text(2 * bytes.size() + beyond_ascii, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  return in_left == 0 ? std::optional(text) : std::nullopt;
}

const char* unicode_form(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return "UTF-16";
  if (bytes.size() >= 4 && bytes[0] != 0 && bytes[1] == 0 && bytes[3] == 0) return "UTF-16LE";
  if (bytes.size() >= 4 && bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0) return "UTF-16BE";
  return "UTF-8";
}

/// Bytes in no known encoding stay as they are, which is how Linux names files.
std::string as_utf8(std::string bytes, const std::string& path, const TextOptions& options) {
  if (std::all_of(bytes.begin(), bytes.end(), [](unsigned char byte) { return byte > 0 && byte < 128; })) return bytes;
  if (auto text = decoded(bytes, unicode_form(bytes))) return std::move(*text);
  auto text = decoded(bytes, options.encoding.empty() ? "GB18030" : options.encoding.c_str());
  if (!options.encoding.empty()) {
    if (!text) throw InputError("{}: it is neither UTF-8 nor {}. Correct the encoding.", path, options.encoding);
  } else if (bytes.find('\0') == std::string::npos) {
    const std::string warning =
        fmt::format("{} is not UTF-8, so it is read {}. Save it as UTF-8{}.", path, text ? "as GBK" : "byte for byte",
                    options.can_name_encoding ? ", or name its encoding, such as gbk or windows-1252, with the data "
                                                "set's key `encoding` or with --encoding"
                                              : "");
    options.warnings == nullptr ? log_warning("{}", warning) : options.warnings->push_back(warning);
  }
  return std::move(text).value_or(std::move(bytes));
}

}  // namespace

void check_encoding(const std::string& name) {
  if (!name.empty() && !decoded("", name.c_str()))
    throw InputError("the encoding '{}' is not known. `iconv --list` names those that are.", name);
}

std::string read_text(const std::string& path, const TextOptions& options) {
  check_encoding(options.encoding);
  const InputFile file(path);
  const uint64_t limit = options.most_bytes;
  if (file.size() > limit) throw InputError("{}: it has {} bytes; the limit is {}", path, file.size(), limit);
  std::string bytes = as_utf8(file.head(limit), path, options);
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

std::vector<TextLine> lines_of(const std::string& whole) {
  std::vector<TextLine> lines;
  int64_t number = 0;
  std::istringstream text(whole);
  for (std::string line; std::getline(text, line);) {
    ++number;
    if (!trim(line).empty()) lines.push_back({std::string(trim(line)), number});
  }
  return lines;
}

}  // namespace dyseg
