#include <cstdlib>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <dyseg/data/images/cache/scratch_file.h>
#include <dyseg/framework/error.h>

namespace dyseg {
namespace {

/// Calls pread or pwrite until all is moved.
template <class Call, class Byte>
bool move_all(Call call, int descriptor, Byte* bytes, size_t count, size_t offset) {
  for (size_t done = 0; done < count;) {
    const ssize_t moved = call(descriptor, bytes + done, count - done, static_cast<off_t>(offset + done));
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(moved, 0);
  }
  return true;
}

}  // namespace

size_t free_disk_bytes(const std::string& folder) {
  struct statfs status {};
  if (access(folder.c_str(), W_OK) != 0 || statfs(folder.c_str(), &status) != 0) return 0;
  const bool in_memory = status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC;
  return in_memory ? 0 : status.f_bavail * status.f_bsize;
}

std::optional<std::string> find_spill_folder(const std::string& preferred, size_t bytes) {
  const char* temporary = std::getenv("TMPDIR");
  using Folders = std::vector<std::string>;
  for (const std::string& folder :
       preferred.empty() ? Folders{temporary == nullptr ? "" : temporary, "/var/tmp", "."} : Folders{preferred}) {
    if (free_disk_bytes(folder) > bytes + bytes / 8) return folder;
  }
  return std::nullopt;
}

ScratchFile::ScratchFile(std::string folder, size_t bytes) : folder_(std::move(folder)) {
  std::string name = folder_ + "/dyseg_spill_XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  check(descriptor_ >= 0);
  unlink(name.c_str());
  fallocate(descriptor_, 0, 0, static_cast<off_t>(bytes));
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::check(bool succeeded) const {
  if (!succeeded)
    throw Error("{}: cannot use a temporary file: {}. Name another folder with --spill_dir.", folder_,
                std::generic_category().message(errno));
}

void ScratchFile::write(size_t offset, const void* source, size_t bytes) const {
  check(move_all(pwrite, descriptor_, static_cast<const char*>(source), bytes, offset));
}

void ScratchFile::read(size_t offset, void* destination, size_t bytes) const {
  check(move_all(pread, descriptor_, static_cast<char*>(destination), bytes, offset));
}

}  // namespace dyseg
