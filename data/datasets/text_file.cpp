#include <algorithm>
#include <sstream>

#include <csv.h>
#include <iconv.h>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// Null if the encoding is not known.
std::shared_ptr<void> converter_from(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  return reinterpret_cast<intptr_t>(converter) == -1 ? nullptr : std::shared_ptr<void>(converter, iconv_close);
}

/// As far as the bytes are valid and whole. Returns how many it has used.
size_t decode(void* converter, std::string bytes, std::string& text) {
  text.resize(4 * bytes.size());
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(static_cast<iconv_t>(converter), &in, &in_left, &out, &out_left);
  text.resize(text.size() - out_left);
  return bytes.size() - in_left;
}

}  // namespace

void check_encoding(const std::string& name) {
  if (!name.empty() && !converter_from(name))
    throw InputError("the encoding '{}' is not known. `iconv --list` names those that are.", name);
}

bool is_one_line_of_utf8(std::string_view text) {
  std::string decoded;
  return text.find_first_of("\r\n") == std::string_view::npos &&
         decode(converter_from("UTF-8").get(), std::string(text), decoded) == text.size();
}

TextStream::TextStream(std::string path, TextOptions options)
    : path_(std::move(path)), options_(std::move(options)), file_(path_) {
  check_encoding(options_.encoding);
  if (file_.size() > options_.most_bytes)
    throw InputError("{}: it has {} bytes; the limit is {}", path_, file_.size(), options_.most_bytes);
  const std::string head = file_.head(3);
  for (const auto& [mark, encoding] : {std::pair<std::string_view, const char*>("\xef\xbb\xbf", "UTF-8"),
                                       {"\xff\xfe", "UTF-16LE"},
                                       {"\xfe\xff", "UTF-16BE"}}) {
    if (!head.starts_with(mark)) continue;
    options_.encoding = encoding;
    start_ = offset_ = mark.size();
  }
  if (options_.encoding.empty()) options_.encoding = "UTF-8";
  converter_ = converter_from(options_.encoding);
}

TextStream::int_type TextStream::underflow() {
  constexpr uint64_t kPieceBytes = 1 << 16;
  for (text_.clear(); text_.empty();) {
    if (offset_ == file_.size()) return traits_type::eof();
    std::string bytes(std::min(kPieceBytes, file_.size() - offset_), '\0');
    file_.read(offset_, bytes.data(), bytes.size());
    const size_t used = decode(converter_.get(), std::move(bytes), text_);
    if (used == 0 || text_.find('\0') != std::string::npos) refuse();
    offset_ += used;
  }
  setg(text_.data(), text_.data(), text_.data() + text_.size());
  return traits_type::to_int_type(text_[0]);
}

TextStream::pos_type TextStream::seekpos(pos_type position, std::ios_base::openmode /*mode*/) {
  DYSEG_CHECK(position == 0, "text can only be read again from its start");
  offset_ = start_;
  converter_ = converter_from(options_.encoding);
  setg(nullptr, nullptr, nullptr);
  return position;
}

void TextStream::refuse() const {
  throw InputError("{}: expected a text file in {}, found {} at byte {}. Save it as UTF-8{}.", path_, options_.encoding,
                   text_.empty() ? "another encoding" : "binary data", offset_ + (text_.empty() ? 0 : text_.find('\0')),
                   options_.can_name_encoding ? ", or name its encoding, such as gbk or windows-1252, with the data "
                                                "set's key `encoding` or with --encoding"
                                              : "");
}

std::string read_text(const std::string& path, const TextOptions& options) {
  TextStream stream(path, options);
  std::string text;
  text.reserve(InputFile(path).size());
  for (int letter = 0; (letter = stream.sbumpc()) != EOF;) {
    if (letter != '\r' || stream.sgetc() != '\n') text.push_back(letter == '\r' ? '\n' : static_cast<char>(letter));
  }
  return text;
}

std::vector<std::string> cells_of(std::string_view line, char separator) {
  using Cells = std::vector<std::string>;
  const auto add = [](void* bytes, size_t count, void* cells) {
    static_cast<Cells*>(cells)->emplace_back(count == 0 ? "" : trim({static_cast<char*>(bytes), count}));
  };
  Cells cells;
  csv_parser parser{};
  csv_init(&parser, 0);
  csv_set_delim(&parser, separator);
  csv_parse(&parser, line.data(), line.size(), add, nullptr, &cells);
  csv_fini(&parser, add, nullptr, &cells);
  csv_free(&parser);
  return cells;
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
