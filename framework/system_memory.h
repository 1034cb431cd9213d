// What Linux says about memory.
#pragma once

#include <cstddef>
#include <string>

namespace dyseg {

/// This process's resident memory, now and at its highest.
size_t resident_bytes();

/// What the system, and each cgroup that the process is in, would still give it. Tests put files under `root`.
size_t available_host_bytes(const std::string& root = "");

}  // namespace dyseg
