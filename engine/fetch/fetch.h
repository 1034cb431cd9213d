// The part that needs libcurl and libarchive. See on_demand.h.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <dyseg/framework/files.h>

namespace dyseg {

/// Writes the body of an http or https URL, and tells `progress` the bytes so far and in all (0 if unknown).
/// Leaves in `failure` why it could not.
extern "C" void dyseg_download(const std::string& url, OutputFile& file,
                               const std::function<void(int64_t, int64_t)>& progress, std::string& failure);

/// Writes the first regular file of a tar or zip archive that has the base name `name`. No path of the archive is used,
/// so it cannot write anywhere else. Throws InputError.
extern "C" void dyseg_unpack(const std::string& archive, const std::string& name, OutputFile& file);

}  // namespace dyseg
