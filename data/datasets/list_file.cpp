#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include <dyseg/data/datasets/list_file.h>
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
  return fs::is_regular_file(path, ignored);
}

/// A field as a path. Quotes come from spreadsheets, and backslashes from Windows.
std::string to_path(const std::string& root, std::string_view field) {
  field = trim(field);
  if (field.size() > 1 && field.starts_with('"') && field.ends_with('"')) field = field.substr(1, field.size() - 2);
  std::string name(field);
  if (name.find('\\') != std::string::npos && !is_file(fs::path(root) / name))
    std::replace(name.begin(), name.end(), '\\', '/');
  return fs::path(root) / name;
}

/// Every way to cut the line in two, those at `separator` first.
std::vector<FilePair> readings(std::string_view line, const std::string& root, const std::string& separator) {
  constexpr size_t kMostReadings = 256;
  std::vector<FilePair> pairs;
  std::set<std::pair<std::string, std::string>> seen;
  for (const std::string_view cut : {separator.c_str(), " ", "\t", ",", ";"}) {
    for (size_t at = line.find(cut); !cut.empty() && at != std::string::npos && pairs.size() < kMostReadings;
         at = line.find(cut, at + 1)) {
      FilePair pair{to_path(root, line.substr(0, at)), to_path(root, line.substr(at + cut.size()))};
      if (seen.emplace(pair.image, pair.label).second) pairs.push_back(std::move(pair));
    }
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
  for (const FilePair& pair : all) {
    if (is_file(pair.image)) throw Error("label '{}' does not exist", pair.label);
  }
  throw Error("image '{}' does not exist", all[0].image);
}

FilePair read_image_only(std::string_view line, const std::string& root, const std::string& separator) {
  if (is_file(to_path(root, line))) return {to_path(root, line), ""};
  const std::vector<FilePair> all = readings(line, root, separator);
  for (const FilePair& pair : all) {
    if (is_file(pair.image)) return {pair.image, ""};
  }
  throw Error("image '{}' does not exist", all.empty() ? to_path(root, line) : all[0].image);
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

Listing read_list_file(const std::string& path, const std::string& root, Labels labels, const std::string& separator) {
  constexpr size_t kLongestLine = 8192;
  constexpr size_t kEntryBytes = 256;
  const size_t file_bytes = InputFile(path).size();
  count_heap_growth();
  if (file_bytes <= kMostTextBytes) require_room(path, 2 * file_bytes + file_bytes / 4);
  const std::vector<TextLine> lines = read_lines(path);
  require_room(path, 2 * file_bytes + lines.size() * (2 * root.size() + kEntryBytes));
  Listing listing;
  listing.pairs.reserve(lines.size());
  for (const TextLine& line : lines) {
    try {
      if (line.text.size() > kLongestLine)
        throw Error("the line has {} bytes; the limit is {}", line.text.size(), kLongestLine);
      listing.pairs.push_back((labels == Labels::Required ? read_pair : read_image_only)(line.text, root, separator));
    } catch (const Error& error) {
      listing.faults.push_back(fmt::format("{}:{}: {}", path, line.number, error.what()));
    }
  }
  if (listing.pairs.empty() && listing.faults.empty()) listing.faults.push_back(path + ": the list is empty");
  return listing;
}

std::vector<std::string> images_under(const std::string& folder, const std::vector<std::string>& skipped) {
  std::vector<std::string> images;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::recursive_directory_iterator(); ++entry) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || std::find(skipped.begin(), skipped.end(), name) != skipped.end()) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() && has_image_extension(name)) {
      images.push_back(entry->path());
    }
  }
  std::sort(images.begin(), images.end());
  return images;
}

}  // namespace dyseg
