#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>

#include <dyseg/framework/support/machine.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

size_t room_in(const Cgroup& group) {
  const bool is_old = group.version == 1;
  const auto limit = group.number(is_old ? "memory.limit_in_bytes" : "memory.max");
  if (!limit) return SIZE_MAX;
  size_t used = group.number(is_old ? "memory.usage_in_bytes" : "memory.current").value_or(0);
  for (const std::string list : {"active_file", "inactive_file"})  // The kernel gives up cached files when asked.
    used -= std::min(used, group.number("memory.stat", is_old ? "total_" + list : list).value_or(0));
  return *limit - std::min(*limit, used);
}

}  // namespace

size_t resident_bytes() { return read_system_number("/proc/self/status", "VmRSS:").value_or(0) << 10; }

size_t cgroup_room_bytes(const std::string& root) {
  size_t room = SIZE_MAX / 2;
  for (const Cgroup& group : cgroups_for("memory", root)) room = std::min(room, room_in(group));
  return room;
}

size_t available_host_bytes(const std::string& root) {
  const size_t free = read_system_number(root + "/proc/meminfo", "MemAvailable:").value_or(SIZE_MAX >> 12) << 10;
  return std::min(free, cgroup_room_bytes(root));
}

// The formats are those of cgroups(7), and of mountinfo in proc(5).

namespace {

namespace fs = std::filesystem;

bool lists(const std::string& names, const std::string& name) {
  return std::ranges::count(split(names, ","), name) > 0;
}

/// mountinfo writes a space or a backslash in octal, and systemd's names have backslashes.
std::string unescaped(std::string path) {
  for (size_t at = path.find('\\'); at != std::string::npos && at + 3 < path.size(); at = path.find('\\', at + 1))
    path.replace(at, 4, 1, static_cast<char>(std::stoi(path.substr(at + 1, 3), nullptr, 8)));
  return path;
}

/// A container mounts only a branch of the hierarchy, from `top` down.
struct Mount {
  fs::path top, folder;
  int version;
};

std::vector<Mount> mounts_for(const std::string& controller, const std::string& root) {
  std::vector<Mount> mounts;
  std::ifstream file(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = split(line, " ");
    const auto dash = std::ranges::find(fields, "-");
    if (fields.end() - dash < 4) continue;
    const int version = dash[1] == "cgroup2" ? 2 : 1;
    if (version == 2 || (dash[1] == "cgroup" && lists(dash[3], controller)))
      mounts.push_back({unescaped(fields[3]), root + unescaped(fields[4]), version});
  }
  return mounts;
}

}  // namespace

std::optional<size_t> read_system_number(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  std::string word;
  while (!key.empty() && file >> word && word != key) {
  }
  const auto number = file >> word ? parse_integer(word) : std::nullopt;
  return number && *number >= 0 ? std::optional<size_t>(*number) : std::nullopt;
}

std::optional<size_t> Cgroup::number(const std::string& file, const std::string& key) const {
  return read_system_number(folder + "/" + file, key);
}

std::vector<Cgroup> cgroups_for(const std::string& controller, const std::string& root) {
  std::vector<Cgroup> groups;
  const std::vector<Mount> mounts = mounts_for(controller, root);
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = split(line, ":");
    if (fields.size() < 3 || (!fields[1].empty() && !lists(fields[1], controller))) continue;
    const fs::path own = line.substr(fields[0].size() + fields[1].size() + 2);  // containerd's paths have colons.
    for (const Mount& mount : mounts) {
      if (mount.version != (fields[1].empty() ? 2 : 1)) continue;
      const fs::path below = own.lexically_relative(mount.top);
      if (below.empty() || *below.begin() == "..") continue;
      fs::path folder = mount.folder;
      groups.push_back({folder, mount.version});
      for (const fs::path& name : below) {
        if (name != ".") groups.push_back({folder /= name, mount.version});
      }
    }
  }
  return groups;
}

}  // namespace dyseg
