#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/images/raster_file.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

bool accompanies_images(const fs::path& path) {
  static const std::set<std::string> kExtensions{".txt", ".json", ".jsonl", ".xml",   ".yml",         ".yaml", ".csv",
                                                 ".md",  ".db",   ".ini",   ".log",   ".tfw",         ".pgw",  ".jgw",
                                                 ".prj", ".ovr",  ".cache", ".names", ".safetensors", ".html", ".dbf",
                                                 ".shx", ".cpg",  ".qix",   ".sbn",   ".sbx",         ".qmd",  ".j2w"};
  return kExtensions.contains(lower_case(path.extension().string()));
}

}  // namespace

std::vector<std::string> files_under(const std::string& folder, const std::vector<std::string>& skipped) {
  std::vector<std::string> files;
  const std::string top = fs::canonical(folder) / "";
  std::set<fs::path> visited;
  // Links come last, so that a folder which is also there under its own name keeps that.
  for (std::set<std::pair<bool, fs::path>> waiting{{false, folder}}; !waiting.empty();) {
    const auto [is_linked, current] = waiting.extract(waiting.begin()).value();
    const fs::path real = fs::canonical(current);
    if ((is_linked && top.starts_with((real / "").string())) || !visited.insert(real).second) {
      log_warning("{} leads to files that are seen already, and is left out.", current.string());
      continue;
    }
    for (const auto& entry : fs::directory_iterator(current)) {
      const std::string name = entry.path().filename();
      if (name.starts_with('.') || name == "__MACOSX" || std::ranges::find(skipped, name) != skipped.end()) continue;
      if (std::error_code ignored; entry.is_directory(ignored)) {
        waiting.emplace(is_linked || entry.is_symlink(), entry.path());
      } else {
        files.push_back(entry.path());
      }
    }
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> images_under(const std::string& folder, const std::vector<std::string>& skipped,
                                      bool (*is_wanted_too)(const std::string&)) {
  std::vector<std::string> images;
  std::vector<std::string> others;
  for (std::string& path : files_under(folder, skipped)) {
    const bool is_wanted = has_image_extension(path) || (is_wanted_too != nullptr && is_wanted_too(path));
    if (!accompanies_images(path)) (is_wanted ? images : others).push_back(std::move(path));
  }
  if (!others.empty()) {
    const std::string kind = fs::is_regular_file(others[0]) ? other_format_of(others[0]) : "";
    if (images.empty() && !kind.empty()) throw InputError("{}: {}", others[0], kind);
    log_warning(
        "{} files are left out, as their names do not end as those of {} files do. Convert or rename any that are "
        "images: {}.{}",
        others.size(), kImageFormats, join(others, 10), kind.empty() ? "" : fmt::format(" As to the first, {}", kind));
  }
  return images;
}

std::string relative_to(const std::string& path, const std::string& folder) {
  return fs::absolute(path).lexically_normal().lexically_proximate(
      fs::absolute(fs::path(folder) / ".").lexically_normal());
}

std::string without_mask_suffix(std::string stem) {
  for (const std::string& suffix : kMaskSuffixes) {
    if (stem.ends_with(suffix)) return stem.substr(0, stem.size() - suffix.size());
  }
  return stem;
}

const char* name_of(Split split) { return std::array{"", "train", "val", "test"}[static_cast<int>(split)]; }

Split split_named(const std::string& name) {
  static const std::map<std::string, Split> kSplits{
      {"train", Split::Train},    {"training", Split::Train}, {"val", Split::Val},     {"valid", Split::Val},
      {"validation", Split::Val}, {"test", Split::Test},      {"testing", Split::Test}};
  std::string word = lower_case(name);
  if (word.starts_with("instances_")) word.erase(0, word.find('_') + 1);
  if (word.size() > 4 && parse_integer(word.substr(word.size() - 4))) word.resize(word.size() - 4);  // A year.
  return kSplits.contains(word) ? kSplits.at(word) : Split::None;
}

Split split_of_path(const std::string& path) {
  Split last = Split::None;
  for (const fs::path& folder : fs::path(path).parent_path()) {
    if (const Split split = split_named(folder); split != Split::None) last = split;
  }
  return last;
}

}  // namespace dyseg
