#pragma once

#include <optional>
#include <string>

namespace dyseg {

/// `preferred` or, without one, the first of $TMPDIR, /var/tmp and the working directory that is a disk with `bytes`
/// free. Never tmpfs, which is memory.
std::optional<std::string> find_spill_folder(const std::string& preferred, size_t bytes);
size_t free_disk_bytes(const std::string& folder);

/// A nameless file, which is gone when it is closed. Any thread may read and write it. Failures are Errors.
class ScratchFile {
 public:
  /// It claims `bytes` where the file system can. Otherwise a full disk shows in write().
  ScratchFile(std::string folder, size_t bytes);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  void write(size_t offset, const void* source, size_t bytes) const;
  void read(size_t offset, void* destination, size_t bytes) const;

 private:
  void check(bool succeeded) const;

  std::string folder_;
  int descriptor_ = -1;
};

}  // namespace dyseg
