#include <filesystem>

#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/support/output_folder.h>

namespace dyseg {

namespace fs = std::filesystem;

std::string checksum_of(const std::string& path) {
  try {
    return fmt::format("{:08x}", FileSum::of(path).crc);
  } catch (const InputError&) {
    return "";
  }
}

std::string find_best_model(const std::string& resumed, const TrainState& state, size_t kind,
                            const std::string& save_dir) {
  const BestScore& best = state.best[kind];
  const ModelKind& names = kModelKinds[kind];
  if (best.iteration == state.iteration) return fs::path(resumed) / names.file;
  const fs::path source = fs::canonical(resumed).parent_path();
  std::vector<fs::path> runs{source, save_dir};
  for (const fs::path& run : {source, fs::path(save_dir)}) {
    std::error_code none;
    for (const auto& entry : fs::directory_iterator(run / kSetAsideFolder, none)) runs.push_back(entry.path());
  }
  const std::string checkpoint = checkpoint_name(best.iteration);
  for (const fs::path& run : runs) {
    for (const fs::path& file : {run / checkpoint / names.file, run / names.best_folder / kModelFileName}) {
      const std::string checksum = checksum_of(file);
      if (checksum.empty()) continue;
      if (checksum == best.checksum) return file;
      // Without a checksum, only a run that has gone no further can vouch for its best_model.
      const auto all = best.checksum.empty() && run == source ? checkpoints_in(run) : Checkpoints();
      if (!all.empty() && (file.parent_path().filename() == checkpoint || all.rbegin()->first == state.iteration))
        return file;
    }
  }
  return "";
}

}  // namespace dyseg
