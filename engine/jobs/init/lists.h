// The lists that `dyseg init` reads and writes.
#pragma once

#include <filesystem>

#include <dyseg/data/check/inspection/inspection.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/framework/support/output_folder.h>

namespace dyseg {

/// Throws InputError unless the file is missing or as init wrote it.
void refuse_to_replace(const OutputFolder& files, const std::filesystem::path& path);

/// File names in the folder, by side.
using ListNames = std::map<Split, std::string>;

class InitLists {
 public:
  /// Finds the pairs: by the folder's own lists if it has any, and else by their names.
  InitLists(const InitOptions& options, const OutputFolder& files);

  /// Writes those of the folds' lists that the user's do not say already, and the unlabelled images'.
  std::vector<ListNames> write(const std::vector<InspectedPairs>& folds);

  FoundPairs found;

 private:
  void read_own_lists();
  void write_list(const std::string& name, const std::string& lines) const;
  std::string new_name(Split side, size_t fold, size_t folds) const;
  std::string listed(const std::string& file) const;

  const InitOptions& options_;
  const OutputFolder& files_;
  std::filesystem::path folder_;
  ListNames own_names_;
  std::map<Split, std::string> own_lines_;
};

}  // namespace dyseg
