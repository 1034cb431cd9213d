// The part that needs libcurl and libarchive. See on_demand.h.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <dyseg/framework/support/files.h>

namespace dyseg {

struct Download {
  std::string url, target;
  std::string token;                                          ///< If not empty, for the URL's own host and no other.
  std::function<void(int64_t done, int64_t total)> progress;  ///< In bytes. The total is 0 if unknown.
};

struct DownloadFailure {
  std::string reason;  ///< Empty after success.
  int status = 0;      ///< The server's, if it answered.
};

/// Makes the target from an http or https URL, whole or not at all. It tries again while a server is busy or a transfer
/// breaks. What has arrived stays beside the target, if the server marks its version, and a later call goes on from
/// there.
extern "C" void dyseg_download(const Download& download, DownloadFailure& failure);

/// Writes the first regular file of a tar or zip archive that has the base name `name`. No path of the archive is used,
/// so it cannot write anywhere else. Throws InputError.
extern "C" void dyseg_unpack(const std::string& archive, const std::string& name, OutputFile& file);

}  // namespace dyseg
