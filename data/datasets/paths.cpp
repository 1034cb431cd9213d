#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> candidates(const Value& path, const std::string& also_under) {
  constexpr std::string_view kBesideConfig = "$CONFIG_DIR";
  if (const std::string& text = path.as_text(); text.starts_with(kBesideConfig))
    return {(path.origin().folder.empty() ? "." : path.origin().folder) + text.substr(kBesideConfig.size())};
  std::vector<std::string> places;
  for (const std::string& folder : {std::string(), path.origin().folder, also_under}) {
    const std::string place = fs::path(folder) / path.as_text();
    if (std::find(places.begin(), places.end(), place) == places.end()) places.push_back(place);
  }
  return places;
}

}  // namespace

std::optional<std::string> find_path(const Value& path, const std::string& also_under) {
  for (const std::string& place : candidates(path, also_under)) {
    if (std::error_code ignored; fs::exists(place, ignored)) return place;
  }
  return std::nullopt;
}

std::string resolve_path(const Value& path, const std::string& also_under) {
  const auto found = find_path(path, also_under);
  if (!found) path.fail("'{}' does not exist. Looked for: {}", path.as_text(), join(candidates(path, also_under)));
  return *found;
}

std::string shell_word(const std::string& path) {
  const std::string word = path.starts_with('-') ? "./" + path : path;
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '_' || c == '-';
  };
  return std::ranges::all_of(word, is_plain) ? word : fmt::format("'{}'", fmt::join(split(word, "'"), R"('\'')"));
}

}  // namespace dyseg
