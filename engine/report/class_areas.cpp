#include <fmt/core.h>

#include <dyseg/engine/report/class_areas.h>

namespace dyseg {
namespace {

/// Quoted as in RFC 4180. An apostrophe goes before a formula's sign wherever a cell could start, which is also after
/// the separators of other regions' spreadsheets.
std::string text_cell(const std::string& text) {
  constexpr std::string_view kFormulaSigns = "=+-@";
  constexpr std::string_view kCellBreaks = ";\t\r\n";
  std::string cell = "\"";
  bool at_start = true;
  for (const char letter : text) {
    if (at_start && kFormulaSigns.find(letter) != std::string_view::npos) cell += '\'';
    cell.append(letter == '"' ? 2 : 1, letter);
    at_start = kCellBreaks.find(letter) != std::string_view::npos || (at_start && (letter == ' ' || letter == '"'));
  }
  return cell + '"';
}

}  // namespace

ClassAreas::ClassAreas(const std::string& path, std::vector<std::string> class_names)
    : file_(path), class_names_(std::move(class_names)) {
  file_.write("image,class_id,class_name,pixels,share\r\n");
}

void ClassAreas::add(const std::string& image, std::span<const int64_t> pixels, int64_t total) {
  for (size_t id = 0; id < pixels.size(); ++id) {
    file_.write(fmt::format("{},{},{},{},{:.6f}\r\n", text_cell(image), id, text_cell(class_names_[id]), pixels[id],
                            static_cast<double>(pixels[id]) / std::max(static_cast<double>(total), 1.0)));
  }
}

}  // namespace dyseg
