// File access whose errors name the file and the cause.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace dyseg {

/// Failures are InputErrors.
class InputFile {
 public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  uint64_t size() const { return size_; }
  void read(uint64_t offset, void* destination, size_t bytes) const;
  /// At most the first `bytes` bytes.
  std::string head(uint64_t bytes) const;

 private:
  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
};

inline std::string read_file(const std::string& path) { return InputFile(path).head(UINT64_MAX); }

/// Written under a hidden name, and renamed by commit(): a reader sees the old file or the whole new one. Below an
/// OutputFolder, that decides what becomes of the old one.
class OutputFile {
 public:
  /// Durable also survives a power cut, at the cost of waiting for the disk.
  enum class Commit { Quick, Durable };

  /// Creates the folders above `path`.
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(const void* source, size_t bytes);
  void write(std::string_view text) { write(text.data(), text.size()); }
  /// Moves the place where write() goes on.
  void seek(uint64_t offset);
  /// For a library that insists on opening the file itself.
  const std::string& temporary_path() const { return temporary_; }
  void commit(Commit how = Commit::Quick);

 private:
  [[noreturn]] void fail() const;

  std::string path_, temporary_;
  std::FILE* file_ = nullptr;
};

/// Reads an InputFile from its start, for libraries that ask for a few bytes at a time.
class SequentialFile {
 public:
  explicit SequentialFile(const std::string& path) : file_(path) {}
  uint64_t size() const { return file_.size(); }
  /// The next bytes, at most `most` of them; none at the end. They are valid until the next call.
  std::string_view next(size_t most = SIZE_MAX);

 private:
  InputFile file_;
  uint64_t offset_ = 0;
  std::string buffer_;
  size_t used_ = 0;
};

/// $XDG_CACHE_HOME/dyseg or ~/.cache/dyseg. It may not exist.
std::string cache_folder();

void write_file(const std::string& path, std::string_view content);
void append_to_file(const std::string& path, std::string_view content);
/// As an OutputFile.
void copy_file(const std::string& from, const std::string& to, OutputFile::Commit how = OutputFile::Commit::Quick);
/// What the OutputFiles of a killed process left in `folder`. No other process may be writing there.
void remove_partial_files(const std::string& folder);

/// Renames a file so that it survives a power cut.
void move_durably(const std::string& from, const std::string& to);

/// Puts the folder `staged` in the place of `target`, in one step where the file system can.
void replace_folder(const std::string& staged, const std::string& target);

}  // namespace dyseg
