#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/output_folder.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

std::string last_error() { return std::generic_category().message(errno); }

/// Makes a rename durable. Some file systems cannot sync a folder, which is no reason to stop a run.
void sync_parent(const std::string& path) {
  const int folder = open(fs::absolute(path).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

// O_NONBLOCK keeps a named pipe from blocking the open; it has no effect on a regular file.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw InputError("{}: cannot open the file: {}", path_, last_error());
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw InputError("{}: expected a file, found a {}", path_, S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
  }
  size_ = static_cast<uint64_t>(status.st_size);
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(uint64_t offset, void* destination, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw InputError("{}: cannot read the file: {}", path_, last_error());
    if (count == 0) throw InputError("{}: the file is truncated after {} bytes", path_, offset + done);
    done += static_cast<size_t>(count);
  }
}

std::string InputFile::head(uint64_t bytes) const {
  std::string content(std::min(bytes, size_), '\0');
  read(0, content.data(), content.size());
  return content;
}

std::string_view SequentialFile::next(size_t most) {
  if (used_ == buffer_.size()) {
    buffer_.resize(std::min<uint64_t>(1 << 16, size() - offset_));
    file_.read(offset_, buffer_.data(), buffer_.size());
    offset_ += buffer_.size();
    used_ = 0;
  }
  const std::string_view bytes = std::string_view(buffer_).substr(used_, most);
  used_ += bytes.size();
  return bytes;
}

std::string cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != '\0') return fs::path(cache) / "dyseg";
  const char* home = std::getenv("HOME");
  return fs::path(home == nullptr ? "." : home) / ".cache/dyseg";
}

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      temporary_(fs::path(path_).replace_filename(
          fmt::format(".{}.{}.partial", fs::path(path_).filename().string(), getpid()))) {
  if (const OutputFolder* folder = OutputFolder::guarding(path_)) folder->require_replaceable(path_);
  std::error_code error;
  fs::create_directories(fs::absolute(path_).parent_path(), error);
  if (error) throw Error("{}: cannot create the file's folder: {}", path_, error.message());
  file_ = std::fopen(temporary_.c_str(), "wbe");
  if (file_ == nullptr) fail();
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void OutputFile::write(const void* source, size_t bytes) {
  if (bytes != 0 && std::fwrite(source, 1, bytes, file_) != bytes) fail();
}

void OutputFile::seek(uint64_t offset) {
  if (fseeko(file_, static_cast<off_t>(offset), SEEK_SET) != 0) fail();
}

void OutputFile::commit(Commit how) {
  if (std::fflush(file_) != 0 || (how == Commit::Durable && fsync(fileno(file_)) != 0)) fail();
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
  OutputFolder* folder = OutputFolder::guarding(path_);
  const FileSum sum = folder == nullptr ? FileSum() : FileSum::of(temporary_);
  if (folder != nullptr && !folder->make_way(path_, sum)) return;
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  temporary_.clear();
  if (folder != nullptr) folder->note_written(path_, sum);
  if (how == Commit::Durable) sync_parent(path_);
}

void OutputFile::fail() const { throw Error("{}: cannot write the file: {}", path_, last_error()); }

void write_file(const std::string& path, std::string_view content) {
  OutputFile file(path);
  file.write(content);
  file.commit();
}

void append_to_file(const std::string& path, std::string_view content) {
  std::ofstream file(path, std::ios::app | std::ios::binary);
  if (!(file << content << std::flush)) throw Error("{}: cannot write the file. Is the disk full?", path);
  if (OutputFolder* folder = OutputFolder::guarding(path)) folder->note_appended(path, content);
}

void copy_file(const std::string& from, const std::string& to, OutputFile::Commit how) {
  SequentialFile source(from);
  OutputFile copy(to);
  for (std::string_view bytes; !(bytes = source.next()).empty();) copy.write(bytes);
  copy.commit(how);
}

void remove_partial_files(const std::string& folder) {
  std::error_code none;
  for (const auto& entry : fs::directory_iterator(folder, none)) {
    const fs::path name = entry.path().filename();
    const std::string process = name.stem().extension();
    if (name.string().starts_with('.') && name.extension() == ".partial" && process.size() > 1 &&
        process.find_first_not_of("0123456789", 1) == std::string::npos)
      fs::remove(entry.path());
  }
}

void move_durably(const std::string& from, const std::string& to) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(from.c_str(), "abe"), std::fclose);
  if (!file || fsync(fileno(file.get())) != 0) throw Error("{}: cannot write the file: {}", from, last_error());
  fs::rename(from, to);
  sync_parent(to);
}

void replace_folder(const std::string& staged, const std::string& target) {
  std::string outdated = staged;
  if (renameat2(AT_FDCWD, staged.c_str(), AT_FDCWD, target.c_str(), RENAME_EXCHANGE) != 0) {
    // There is no target yet, or no exchange on this file system.
    outdated = staged + ".old";
    fs::remove_all(outdated);
    if (fs::exists(target)) fs::rename(target, outdated);
    fs::rename(staged, target);
  }
  sync_parent(target);
  fs::remove_all(outdated);
}

}  // namespace dyseg
