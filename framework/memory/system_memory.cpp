#include <algorithm>
#include <cstdint>

#include <dyseg/framework/memory/system_memory.h>
#include <dyseg/framework/support/cgroups.h>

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

}  // namespace dyseg
