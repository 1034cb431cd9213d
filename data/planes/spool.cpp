#include <cstring>
#include <system_error>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <dyseg/data/planes/spool.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

bool is_disk_with_room(const std::string& folder, size_t bytes) {
  struct statfs status {};
  if (access(folder.c_str(), W_OK) != 0 || statfs(folder.c_str(), &status) != 0) return false;
  const bool in_memory = status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC;
  return !in_memory && status.f_bavail * status.f_bsize >= bytes + bytes / 8;
}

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

std::optional<std::string> find_spill_folder(const std::string& preferred, size_t bytes) {
  const char* temporary = std::getenv("TMPDIR");
  using Folders = std::vector<std::string>;
  for (const std::string& folder :
       preferred.empty() ? Folders{temporary == nullptr ? "" : temporary, "/var/tmp", "."} : Folders{preferred}) {
    if (is_disk_with_room(folder, bytes)) return folder;
  }
  return std::nullopt;
}

Spool::Spool(Size2 size, size_t pixel_bytes, const std::optional<std::string>& folder)
    : width_(size.width), pixel_bytes_(pixel_bytes), folder_(folder.value_or("")) {
  const auto bytes = static_cast<int64_t>(size.area() * pixel_bytes);
  if (!folder) {
    memory_ = empty({bytes}, Device::cpu(), DType::UInt8);
    return;
  }
  std::string name = folder_ + "/dyseg_spill_XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  check(descriptor_ >= 0);
  unlink(name.c_str());
  fallocate(descriptor_, 0, 0, bytes);  // Claims the space where it can. Otherwise a full disk shows in write().
}

Spool::~Spool() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Spool::check(bool succeeded) const {
  if (!succeeded)
    throw Error("{}: cannot use a temporary file: {}. Name another folder with --spill_dir.", folder_,
                std::generic_category().message(errno));
}

void Spool::write(const Box& box, const void* pixels) {
  const size_t length = box.width * pixel_bytes_;
  for (int64_t row = 0; row < box.height; ++row) {
    const char* from = static_cast<const char*>(pixels) + row * length;
    if (memory_.defined()) std::memcpy(memory_.mutable_data<uint8_t>() + offset(box, row), from, length);
    check(memory_.defined() || move_all(pwrite, descriptor_, from, length, offset(box, row)));
  }
}

void Spool::read(const Box& box, void* pixels) const {
  const size_t length = box.width * pixel_bytes_;
  for (int64_t row = 0; row < box.height; ++row) {
    char* to = static_cast<char*>(pixels) + row * length;
    if (memory_.defined()) std::memcpy(to, memory_.data<uint8_t>() + offset(box, row), length);
    check(memory_.defined() || move_all(pread, descriptor_, to, length, offset(box, row)));
  }
}

}  // namespace dyseg
