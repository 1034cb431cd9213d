#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>

#include <dyseg/framework/system_memory.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;

/// The number after `key` in a file of "key number" lines; the first number, if `key` is empty.
std::optional<size_t> read_number(const fs::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

struct CgroupFiles {
  const char *mount, *limit, *usage, *cache_prefix;
};

size_t room_in(const fs::path& group, const CgroupFiles& files) {
  const auto limit = read_number(group / files.limit);
  if (!limit) return SIZE_MAX;
  size_t used = read_number(group / files.usage).value_or(0);
  for (const std::string list : {"active_file", "inactive_file"}) {  // The kernel gives up cached files when asked.
    used -= std::min(used, read_number(group / "memory.stat", files.cache_prefix + list).value_or(0));
  }
  return *limit - std::min(*limit, used);
}

}  // namespace

size_t resident_bytes() { return read_number("/proc/self/status", "VmRSS:").value_or(0) << 10; }

size_t available_host_bytes(const std::string& root) {
  constexpr CgroupFiles kVersion1{"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"};
  constexpr CgroupFiles kVersion2{"/sys/fs/cgroup", "memory.max", "memory.current", ""};
  size_t available = read_number(root + "/proc/meminfo", "MemAvailable:").value_or(SIZE_MAX >> 12) << 10;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const auto fields = split(line, ":");
    if (fields.size() < 3 || (!fields[1].empty() && fields[1].find("memory") == std::string::npos)) continue;
    const CgroupFiles& files = fields[1].empty() ? kVersion2 : kVersion1;
    for (fs::path group = fields[2];; group = group.parent_path()) {
      available = std::min(available, room_in(root + files.mount + group.string(), files));
      if (group == group.parent_path()) break;
    }
  }
  return available;
}

}  // namespace dyseg
