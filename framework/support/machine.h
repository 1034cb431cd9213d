// What Linux says about memory, and about the limits of a container or a scheduler's job.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace dyseg {

/// This process's resident memory.
size_t resident_bytes();

/// What each cgroup that the process is in would still give it. Tests put files under `root`.
size_t cgroup_room_bytes(const std::string& root = "");
/// The same, as far as the machine has it free.
size_t available_host_bytes(const std::string& root = "");

struct Cgroup {
  /// The number after `key` in one of its files. Empty if there is none, as for a limit of "max" or -1.
  std::optional<size_t> number(const std::string& file, const std::string& key = "") const;

  std::string folder;
  int version;
};

/// The process's own groups that `controller` may limit, and all that enclose them. Tests put files under `root`.
std::vector<Cgroup> cgroups_for(const std::string& controller, const std::string& root = "");

/// The number after `key` in a file of words; the first word, if `key` is empty.
std::optional<size_t> read_system_number(const std::string& path, const std::string& key = "");

}  // namespace dyseg
