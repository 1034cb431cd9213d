// How a command keeps from destroying files.
//
// While an OutputFolder lives, every OutputFile below it goes through it. A ledger in the folder holds a checksum of
// each file that dyseg wrote there. A file that still has its checksum is replaced. Any other is the user's, and moves
// to set_aside/<n>/ first. So a ledger that is lost or out of date costs disk space, and never a file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace dyseg {

constexpr const char* kSetAsideFolder = "set_aside";
/// Names that start so, at the top of an OutputFolder, are work in progress, and are not guarded.
constexpr const char* kStaging = ".staging";

struct FileSum {
  /// Throws InputError.
  static FileSum of(const std::string& path);
  void add(std::string_view bytes);
  bool operator==(const FileSum&) const = default;

  uint64_t size = 0;
  uint32_t crc = 0;
};

class OutputFolder {
 public:
  /// What becomes of a file that was edited, if dyseg would only write again what it wrote before the edit.
  enum class Edits { SetAside, Stay };

  explicit OutputFolder(const std::string& root, Edits edits = Edits::SetAside);
  /// For one file that the user has named. Throws InputError at once if it cannot take that place.
  OutputFolder(const std::string& file, const std::vector<std::string>& inputs);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  /// The one that guards `path`, or null.
  static OutputFolder* guarding(const std::string& path);

  /// From now on, `input` is neither written over nor deleted.
  void protect(const std::string& input);
  /// Throws InputError if `path` is an input, a folder or a device.
  void require_replaceable(const std::string& path) const;
  /// Whether the file is as dyseg wrote it.
  bool is_own(const std::string& path) const;
  /// Clears `path` for content with the sum `fresh`. False if the old file is to stay.
  bool make_way(const std::string& path, FileSum fresh);
  void note_written(const std::string& path, FileSum sum);
  void note_appended(const std::string& path, std::string_view bytes);

  /// Moves a file or a folder, and returns its new path.
  std::string set_aside(const std::string& path);
  /// Leaves in `folder` only what may be deleted.
  void rescue_from(const std::string& folder);

 private:
  std::filesystem::path name_of(const std::string& path) const;
  uint64_t key_of(const std::string& path) const;
  bool is_input(const std::string& path) const;
  void read_ledger();
  void rescue(const std::string& file);

  std::filesystem::path root_, only_file_, aside_;
  Edits edits_;
  mutable std::recursive_mutex mutex_;
  std::unordered_map<uint64_t, FileSum> sums_;
  std::set<std::pair<uint64_t, uint64_t>> inputs_;  // Device and inode, which links share.
  int64_t rescued_ = 0;
};

}  // namespace dyseg
