#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/raster_file.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

bool is_file(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(file_of(path), ignored);
}

/// A field as a path. Backslashes come from Windows.
std::string to_path(const std::string& root, std::string_view field) {
  std::string name(trim(field));
  if (name.find('\\') != std::string::npos && !is_file(fs::path(root) / name))
    std::replace(name.begin(), name.end(), '\\', '/');
  return fs::path(root) / name;
}

/// The line's cells that are not empty, by each separator that it holds.
std::vector<std::vector<std::string>> rows_of(std::string_view line, const std::string& separator) {
  std::vector<std::vector<std::string>> rows;
  for (const char cut : (separator.size() == 1 ? separator : "") + ",;\t ") {
    if (line.find(cut) == std::string::npos) continue;
    std::erase(rows.emplace_back(cells_of(line, cut)), "");
  }
  return rows;
}

/// A spreadsheet fills its rows up to the longest.
std::string_view without_empty_cells(std::string_view line) {
  constexpr std::string_view kFillers = ",;\t ";
  if (line.find_first_not_of(",;\t \"") == std::string::npos) return {};
  line.remove_prefix(line.find_first_not_of(kFillers));
  return line.substr(0, line.find_last_not_of(kFillers) + 1);
}

/// Every way to cut the line in two, those at `separator` first. Without quotes, a name may hold the separator too.
std::vector<FilePair> readings(std::string_view line, const std::string& root, const std::string& separator) {
  constexpr size_t kMostReadings = 256;
  std::vector<FilePair> pairs;
  std::set<std::pair<std::string, std::string>> seen;
  const auto add = [&](std::string_view first, std::string_view second) {
    FilePair pair{to_path(root, first), to_path(root, second)};
    if (seen.emplace(pair.image, pair.label).second) pairs.push_back(std::move(pair));
  };
  if (line.find('"') != std::string::npos) {
    for (const auto& cells : rows_of(line, separator)) {
      if (cells.size() == 2) add(cells[0], cells[1]);
    }
  }
  for (const std::string_view cut : {separator.c_str(), " ", "\t", ",", ";"}) {
    for (size_t at = line.find(cut); !cut.empty() && at != std::string::npos && pairs.size() < kMostReadings;
         at = line.find(cut, at + 1))
      add(line.substr(0, at), line.substr(at + cut.size()));
  }
  return pairs;
}

FilePair read_pair(std::string_view line, const std::string& root, const std::string& separator) {
  const std::vector<FilePair> all = readings(line, root, separator);
  std::optional<FilePair> found;
  for (const FilePair& pair : all) {
    if (!is_file(pair.image) || !is_file(pair.label)) continue;
    if (found) throw Error("the image could be '{}' or '{}'. Set the data set's separator.", found->image, pair.image);
    found = pair;
  }
  if (found) return *found;
  if (all.empty() || is_file(to_path(root, line))) throw Error("expected an image and a label, found only '{}'", line);
  for (const auto& cells : rows_of(line, separator)) {
    if (std::ranges::count_if(cells, [&](const std::string& cell) { return is_file(to_path(root, cell)); }) >= 2)
      throw Error("'{}' has more columns than an image and its label. Remove the others, or add a header", line);
  }
  for (const FilePair& pair : all) {
    if (is_file(pair.image)) throw Error("label '{}' does not exist", pair.label);
  }
  throw Error("image '{}' does not exist", all[0].image);
}

FilePair read_image_only(std::string_view line, const std::string& root, const std::string& separator) {
  if (is_file(to_path(root, line))) return {to_path(root, line), ""};
  for (const auto& cells : rows_of(fmt::format("{},", line), separator)) {
    if (line.starts_with('"') && !cells.empty() && is_file(to_path(root, cells[0])))
      return {to_path(root, cells[0]), ""};
  }
  const std::vector<FilePair> all = readings(line, root, separator);
  for (const FilePair& pair : all) {
    if (is_file(pair.image)) return {pair.image, ""};
  }
  throw Error("image '{}' does not exist", all.empty() ? to_path(root, line) : all[0].image);
}

bool names_a_file(const std::string& line) {
  for (size_t dot = line.find('.'); dot != std::string::npos; dot = line.find('.', dot + 1)) {
    if (has_image_extension(
            fmt::format("a{}", line.substr(dot, std::min<size_t>(line.find_first_of(" \t,;|\"#", dot) - dot, 7)))))
      return true;
  }
  return line.find_first_of("/\\") != std::string::npos;
}

/// What an image and its label have in common if they are named alike: their digits, or else the name's start.
size_t name_key(const std::string& path) {
  const std::string stem = without_mask_suffix(fs::path(file_of(path)).stem());
  std::string digits;
  std::ranges::copy_if(stem, std::back_inserter(digits),
                       [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return std::hash<std::string>()(digits.empty() ? stem : digits);
}

std::vector<std::string> numbers_in(const std::string& path) {
  std::vector<std::string> numbers{""};
  for (const unsigned char letter : fs::path(file_of(path)).stem().string()) {
    if (std::isdigit(letter) != 0) numbers.back() += static_cast<char>(letter);
    if (std::isdigit(letter) == 0 && !numbers.back().empty()) numbers.emplace_back();
  }
  if (numbers.back().empty()) numbers.pop_back();
  return numbers;
}

/// As 1.tif and 1_manual1.gif do, although the label's digits are also those of 11.tif.
bool share_their_numbers(const FilePair& pair) {
  const std::vector<std::string> image = numbers_in(pair.image);
  const std::vector<std::string> label = numbers_in(pair.label);
  return !std::ranges::search(label, image).empty() || !std::ranges::search(image, label).empty();
}

void note_shifted_pairs(const std::string& path, Listing& listing) {
  std::vector<size_t> keys(listing.pairs.size());
  std::ranges::transform(listing.pairs, keys.begin(), [](const FilePair& pair) { return name_key(pair.image); });
  std::ranges::sort(keys);
  const auto looks_shifted = [&](const FilePair& pair) {
    return !pair.label.empty() && name_key(pair.label) != name_key(pair.image) &&
           std::ranges::binary_search(keys, name_key(pair.label)) && !share_their_numbers(pair);
  };
  const auto first = std::ranges::find_if(listing.pairs, looks_shifted);
  if (first == listing.pairs.end()) return;
  listing.shifted =
      fmt::format("{}: {} pairs look shifted, as their label is named after another image. The first is {} with {}.",
                  path, std::count_if(first, listing.pairs.end(), looks_shifted), first->image, first->label);
}

/// By the header's columns, if the line has them. Two columns may also be read as in any other list.
FilePair read_line(const std::string& line, const std::string& root, const std::string& separator, Labels labels,
                   std::optional<ListHeader>& header) {
  const auto cells = header ? header->image_and_label(line, labels) : std::nullopt;
  if (cells) {
    FilePair pair{to_path(root, cells->image), labels == Labels::Required ? to_path(root, cells->label) : ""};
    if (!is_file(pair.image)) throw Error("image '{}' does not exist", pair.image);
    if (labels == Labels::Required && !is_file(pair.label)) throw Error("label '{}' does not exist", pair.label);
    return pair;
  }
  if (!header || !header->has_label_first())
    return (labels == Labels::Required ? read_pair : read_image_only)(without_empty_cells(line), root, separator);
  const FilePair pair = read_pair(without_empty_cells(line), root, separator);
  return {pair.label, labels == Labels::Required ? pair.image : ""};
}

void require_room(const std::string& list, size_t bytes) {
  const MemoryOutlook outlook(Device::cpu(), {0, bytes});
  if (!outlook.fits()) throw InputError("{}: reading a list of this length needs {}", list, outlook.least_limits());
}

}  // namespace

void Listing::require_complete() const {
  constexpr size_t kMostShown = 10;
  if (faults.empty()) return;
  std::string report;
  for (size_t i = 0; i < std::min(faults.size(), kMostShown); ++i) report += "\n  " + faults[i];
  throw InputError("{} of {} entries cannot be used. {}{}{}", faults.size(), faults.size() + pairs.size(),
                   fault::kListing.fix, report, faults.size() > kMostShown ? "\n  ..." : "");
}

Listing read_list_file(const std::string& path, const std::string& root, Labels labels, const std::string& separator,
                       const std::string& encoding) {
  constexpr size_t kLongestLine = 8192;
  constexpr size_t kMostHeadings = 2;  // A title, and the columns' names.
  constexpr size_t kEntryBytes = 256;
  const size_t file_bytes = InputFile(path).size();
  count_heap_growth();
  if (file_bytes <= kMostTextBytes) require_room(path, 2 * file_bytes + file_bytes / 4);
  Listing listing{.source = path};
  const std::vector<TextLine> lines = read_lines(path, {encoding});
  require_room(path, 2 * file_bytes + lines.size() * (2 * root.size() + kEntryBytes));
  std::vector<std::string> heading;
  std::optional<ListHeader> header;
  listing.pairs.reserve(lines.size());
  for (const TextLine& line : lines) {
    try {
      if (line.text.size() > kLongestLine)
        throw Error("the line has {} bytes; the limit is {}", line.text.size(), kLongestLine);
      listing.pairs.push_back(read_line(line.text, root, separator, labels, header));
    } catch (const Error& error) {
      if (is_comment(line.text) || without_empty_cells(line.text).empty()) continue;
      if (listing.pairs.empty() && listing.faults.empty() && heading.size() < kMostHeadings &&
          !names_a_file(line.text)) {
        heading.push_back(fmt::format("{}:{}: {}", path, line.number, error.what()));
        if (auto names = ListHeader::parse(line.text, separator)) {
          header = std::move(names);
          continue;
        }
        listing.warnings.push_back(
            fmt::format("{}:{}: '{:.80}' names no image, so it is taken as a header.", path, line.number, line.text));
        continue;
      }
      listing.faults.push_back(fmt::format("{}:{}: {}", path, line.number, error.what()));
    }
  }
  if (listing.pairs.empty()) listing.faults.insert(listing.faults.begin(), heading.begin(), heading.end());
  if (listing.pairs.empty() && listing.faults.empty()) listing.faults.push_back(path + ": the list is empty");
  note_shifted_pairs(path, listing);
  return listing;
}

}  // namespace dyseg
