// Where Linux keeps the limits of a container or a scheduler's job.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace dyseg {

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
