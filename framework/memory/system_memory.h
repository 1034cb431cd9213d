// What Linux says about memory.
#pragma once

#include <cstddef>
#include <string>

namespace dyseg {

/// This process's resident memory.
size_t resident_bytes();

/// What each cgroup that the process is in would still give it. Tests put files under `root`.
size_t cgroup_room_bytes(const std::string& root = "");
/// The same, as far as the machine has it free.
size_t available_host_bytes(const std::string& root = "");

}  // namespace dyseg
