#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <optional>

#include <dlfcn.h>
#include <elf.h>

#include <dyseg/framework/plugin.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {
namespace {

std::function<void(const std::string&)> load_script;

/// From the text that dyseg_add_plugin() puts in the file.
std::optional<std::string> version_of(const std::string& content) {
  constexpr std::string_view kMarker = "a plugin for dyseg=";
  constexpr size_t kLongestVersion = 32;
  const size_t found = content.find(kMarker);
  if (found == std::string::npos) return std::nullopt;
  const std::string rest = content.substr(found + kMarker.size(), kLongestVersion);
  const std::string version = rest.substr(0, rest.find_first_not_of("0123456789."));
  return version.empty() ? std::nullopt : std::optional(version);
}

/// The loader would die of a signal on such a file. An ELF file ends with its table of sections.
bool is_cut_short(const std::string& content) {
  Elf64_Ehdr header{};
  std::memcpy(&header, content.data(), std::min(content.size(), sizeof header));
  return content.starts_with(ELFMAG) && header.e_shoff + size_t{header.e_shnum} * header.e_shentsize > content.size();
}

}  // namespace

void load_plugin(const std::string& path) {
  const std::string content = read_file(path);
  if (path.ends_with(".py")) {
    if (!load_script)
      throw InputError("{} is in Python, which this program does not run. Use the dyseg command or its Python package.",
                       path);
    return load_script(path);
  }
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (is_cut_short(content)) throw InputError("{} is cut short. Build or copy it again.", path);
  const auto version = version_of(content);
  if (!version) throw InputError("{} is not a dyseg plugin. Build one with dyseg_add_plugin().", path);
  if (*version != DYSEG_VERSION)
    throw InputError("{} was built for dyseg {}, and this is {}. Build it again.", path, *version, DYSEG_VERSION);

  std::vector<std::string> clashes;
  detail::collect_name_clashes(&clashes);
  // With a bare file name, the loader would search the system's folders.
  const void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_GLOBAL);
  detail::collect_name_clashes(nullptr);
  if (library == nullptr) throw InputError("{} did not load: {}", path, dlerror());

  if (!clashes.empty()) throw InputError("{}: {}. Give it another name.", path, clashes.front());
}

void set_script_loader(std::function<void(const std::string&)> load) { load_script = std::move(load); }

}  // namespace dyseg
