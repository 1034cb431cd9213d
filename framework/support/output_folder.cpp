#include <fstream>
#include <optional>
#include <ranges>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/output_folder.h>

namespace dyseg {

namespace fs = std::filesystem;

namespace {

constexpr const char* kLedger = ".dyseg_written";
constexpr int64_t kMostNamed = 20;

std::mutex open_folders_mutex;
std::vector<OutputFolder*> open_folders;

fs::path normal(const fs::path& path) { return fs::absolute(path).lexically_normal(); }

bool leads_out(const fs::path& relative) { return relative.empty() || *relative.begin() == ".."; }

std::optional<std::pair<uint64_t, uint64_t>> identity_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

/// Empty for a link, and for a file that cannot be read.
std::optional<FileSum> sum_if_plain(const std::string& path) {
  try {
    return fs::is_symlink(path) ? std::nullopt : std::optional(FileSum::of(path));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string ledger_line(uint64_t key, FileSum sum) { return fmt::format("{:x} {:x} {:x}\n", key, sum.size, sum.crc); }

}  // namespace

FileSum FileSum::of(const std::string& path) {
  SequentialFile file(path);
  FileSum sum;
  for (std::string_view bytes; !(bytes = file.next()).empty();) sum.add(bytes);
  return sum;
}

void FileSum::add(std::string_view bytes) {
  if (bytes.empty()) return;
  size += bytes.size();
  crc = static_cast<uint32_t>(crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

OutputFolder::OutputFolder(const std::string& root, Edits edits) : root_(root.empty() ? "." : root), edits_(edits) {
  read_ledger();
  const std::lock_guard lock(open_folders_mutex);
  open_folders.push_back(this);
}

OutputFolder::OutputFolder(const std::string& file, const std::vector<std::string>& inputs)
    : OutputFolder(fs::path(file).parent_path()) {
  only_file_ = fs::path(file).filename();
  for (const std::string& input : inputs) protect(input);
  require_replaceable(file);
  if (fs::is_symlink(file)) throw InputError("{} is a link. Name the file that is to be written.", file);
}

OutputFolder::~OutputFolder() {
  {
    const std::lock_guard lock(open_folders_mutex);
    std::erase(open_folders, this);
  }
  if (rescued_ > kMostNamed)
    log_line(LogLevel::OwnWarning, std::to_string(rescued_ - kMostNamed) + " more files moved to " + aside_.string());
}

OutputFolder* OutputFolder::guarding(const std::string& path) {
  const std::lock_guard lock(open_folders_mutex);
  for (OutputFolder* folder : std::views::reverse(open_folders)) {
    const fs::path name = folder->name_of(path);
    if (name == folder->only_file_ && !name.empty()) return folder;
    if (!folder->only_file_.empty() || leads_out(name)) continue;
    const bool is_cached = !leads_out(normal(path).lexically_relative(normal(cache_folder())));
    const bool is_in_cache_itself = !leads_out(normal(folder->root_).lexically_relative(normal(cache_folder())));
    return name.string().starts_with(kStaging) || (is_cached && !is_in_cache_itself) ? nullptr : folder;
  }
  return nullptr;
}

fs::path OutputFolder::name_of(const std::string& path) const {
  return normal(path).lexically_relative(normal(root_ / "."));
}

uint64_t OutputFolder::key_of(const std::string& path) const { return std::hash<std::string>()(name_of(path)); }

// A later line replaces an earlier one.
void OutputFolder::read_ledger() {
  constexpr size_t kMostOutdated = 4096;
  std::error_code ignored;
  if (!fs::is_regular_file(fs::symlink_status(root_ / kLedger, ignored))) return;
  std::ifstream ledger(root_ / kLedger);
  size_t lines = 0;
  FileSum sum;
  for (uint64_t key = 0; ledger >> std::hex >> key >> sum.size >> sum.crc; ++lines) sums_[key] = sum;
  if (ledger.eof() && lines < 2 * sums_.size() + kMostOutdated) return;
  try {
    OutputFile shorter(root_ / kLedger);
    for (const auto& [key, own] : sums_) shorter.write(ledger_line(key, own));
    shorter.commit();
  } catch (const Error&) {
    return;  // Another user's ledger, perhaps.
  }
}

void OutputFolder::protect(const std::string& input) {
  const std::lock_guard lock(mutex_);
  if (const auto identity = identity_of(input)) inputs_.insert(*identity);
}

bool OutputFolder::is_input(const std::string& path) const {
  const auto identity = identity_of(path);
  const std::lock_guard lock(mutex_);
  return identity && inputs_.contains(*identity);
}

void OutputFolder::require_replaceable(const std::string& path) const {
  if (is_input(path))
    throw InputError("{} is an input of this command, and a result would replace it. Write somewhere else.", path);
  if (std::error_code ignored; fs::exists(path, ignored) && !fs::is_regular_file(path))
    throw InputError("{} is a folder or a device, and a result would replace it. Write somewhere else.", path);
}

bool OutputFolder::is_own(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  const auto noted = sums_.find(key_of(path));
  return noted != sums_.end() && sum_if_plain(path) == noted->second;
}

bool OutputFolder::make_way(const std::string& path, FileSum fresh) {
  if (!fs::exists(fs::symlink_status(path))) return true;
  const std::optional<FileSum> old = sum_if_plain(path);
  const std::lock_guard lock(mutex_);
  const auto noted = sums_.find(key_of(path));
  if (old == fresh || old == FileSum() || (noted != sums_.end() && old == noted->second)) return true;
  if (edits_ == Edits::Stay && noted != sums_.end() && noted->second == fresh) {
    log_info("{} has been edited and its source has not, so it stays. To get it anew, delete it.", path);
    return false;
  }
  rescue(path);
  return true;
}

void OutputFolder::note_written(const std::string& path, FileSum sum) {
  constexpr size_t kMostHeld = 1 << 16;  // No command goes back to a file after so many others.
  const uint64_t key = key_of(path);
  const std::lock_guard lock(mutex_);
  if (const auto noted = sums_.find(key); noted != sums_.end()) {
    if (std::exchange(noted->second, sum) == sum) return;
  } else if (sums_.size() < kMostHeld) {
    sums_.emplace(key, sum);
  }
  // In one write, as the ranks of a job share the ledger.
  const std::string line = ledger_line(key, sum);
  const int ledger =
      open((root_ / kLedger).c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
  if (ledger < 0) return;
  std::ignore = write(ledger, line.data(), line.size());
  close(ledger);
}

void OutputFolder::note_appended(const std::string& path, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  const auto noted = sums_.find(key_of(path));
  if (noted == sums_.end()) return;
  FileSum sum = noted->second;
  sum.add(bytes);
  note_written(path, sum);
}

std::string OutputFolder::set_aside(const std::string& path) {
  const std::lock_guard lock(mutex_);
  const fs::path name = name_of(path);
  if (!aside_.empty() && fs::exists(fs::symlink_status(aside_ / name))) aside_.clear();
  for (int number = 1; aside_.empty(); ++number) {
    const fs::path candidate = root_ / kSetAsideFolder / std::to_string(number);
    if (!fs::exists(candidate) && fs::create_directories(candidate)) aside_ = candidate;
  }
  fs::create_directories((aside_ / name).parent_path());
  fs::rename(path, aside_ / name);
  return (aside_ / name).lexically_normal();
}

void OutputFolder::rescue(const std::string& file) {
  const char* reason = is_input(file) ? "an input of this command" : "not as dyseg wrote it";
  const std::string moved = set_aside(file);
  if (++rescued_ <= kMostNamed)
    log_line(LogLevel::OwnWarning, fmt::format("{} is {}, so it has moved to {}.", file, reason, moved));
}

void OutputFolder::rescue_from(const std::string& folder) {
  if (!fs::is_directory(fs::symlink_status(folder))) return;
  std::vector<std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!fs::is_directory(entry.symlink_status()) && (is_input(entry.path()) || !is_own(entry.path())))
      files.push_back(entry.path());
  }
  const std::lock_guard lock(mutex_);
  for (const std::string& file : files) rescue(file);
}

}  // namespace dyseg
