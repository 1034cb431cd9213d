#include <filesystem>
#include <ranges>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {

namespace fs = std::filesystem;

Checkpoints checkpoints_in(const std::string& save_dir) {
  Checkpoints found;
  for (const auto& entry : fs::directory_iterator(save_dir, fs::directory_options::skip_permission_denied)) {
    const std::string name = entry.path().filename();
    const auto iteration = name.starts_with("iter_") ? parse_integer(name.substr(5)) : std::nullopt;
    if (iteration && entry.is_directory()) found.emplace(*iteration, entry.path());
  }
  return found;
}

std::string checkpoint_name(int64_t iteration) { return fmt::format("iter_{}", iteration); }

// The system drops the lock when the process ends, however it ends.
RunFolder::RunFolder(std::string path, int64_t keep) : path_(std::move(path)), keep_(keep), files_(path_) {
  std::error_code error;
  fs::create_directories(path_, error);
  const int descriptor = open((path_ + "/.lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
  if (descriptor < 0)
    throw Error("{}: cannot create or write the folder: {}", path_, std::generic_category().message(errno));
  lock_.reset(static_cast<void*>(nullptr), [descriptor](void* /*nothing*/) { close(descriptor); });
  // A file system without locks is no reason not to train.
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError("{}: another run is using this folder. Give each its own --save_dir.", path_);
  }
  // What a killed run was writing.
  for (const std::string& folder : {path_, best_folder(kTrained), best_folder(kAveraged)}) remove_partial_files(folder);
  for (const char* ending : {"", ".old", ".discarded"}) fs::remove_all(fmt::format("{}/{}{}", path_, kStaging, ending));
}

std::string RunFolder::best_folder(size_t kind) const { return fs::path(path_) / kModelKinds[kind].best_folder; }

void RunFolder::claim(const std::string& resumed, bool overwrite) {
  bool goes_on = false;
  for (const auto& [iteration, folder] : checkpoints_in(path_)) {
    if (goes_on) {
      to_set_aside_.push_back(folder);
    } else {
      own_.push_back(folder);
    }
    std::error_code ignored;
    goes_on = goes_on || fs::equivalent(folder, resumed, ignored);
  }
  if (goes_on) return;
  to_overwrite_.assign(own_.begin(), own_.end());
  own_.clear();
  for (size_t kind = 0; kind < best_.size(); ++kind) {
    if (fs::exists(best_folder(kind))) to_overwrite_.push_back(best_folder(kind));
  }
  if (!to_overwrite_.empty() && !overwrite) {
    throw InputError(
        "{} holds an earlier run. Go on with it by --resume_model auto, choose another --save_dir, or replace it by "
        "--overwrite.",
        path_);
  }
}

std::string RunFolder::claim_latest(bool overwrite) {
  const Checkpoints all = checkpoints_in(path_);
  for (const auto& [iteration, folder] : std::views::reverse(all)) {
    const std::string damage = damage_of_checkpoint(folder);
    if (damage.empty()) {
      claim(folder, overwrite);
      return folder;
    }
    log_warning("{} is damaged, and is passed over. {}", folder, damage);
  }
  if (overwrite) {
    claim("", true);
  } else if (!all.empty()) {
    throw InputError("{}: every checkpoint is damaged. Choose another --save_dir, or start again by --overwrite.",
                     path_);
  }
  return "";
}

bool RunFolder::recover_best(const std::string& resumed, const TrainState& state, size_t kind) {
  KeptBest& best = best_[kind];
  best.recovered = find_best_model(resumed, state, kind, path_);
  best.checksum = checksum_of(best.recovered);
  if (best.recovered.empty()) return false;
  // A run that was killed just before its last best model may never save again.
  if (to_overwrite_.empty() && to_set_aside_.empty()) make_way();
  return true;
}

void RunFolder::discard(const std::string& folder) {
  files_.rescue_from(folder);
  const fs::path hidden = fmt::format("{}/{}.discarded", path_, kStaging);
  std::error_code ignored;              // The user may have moved it.
  fs::rename(folder, hidden, ignored);  // So that no half-deleted checkpoint is ever seen.
  fs::remove_all(hidden);
}

void RunFolder::set_aside(const std::string& folder) {
  if (!fs::exists(folder)) return;
  const std::string moved = files_.set_aside(folder);
  log_warning("{} is not part of this line of training, so it has moved to {}.", folder, moved);
}

// Oldest first: after a kill in between, the latest checkpoint is still the one that it was.
void RunFolder::make_way() {
  for (size_t kind = 0; kind < best_.size(); ++kind) {  // First, as they may lie in a folder that is about to go.
    if (best_[kind].recovered.empty()) continue;
    if (std::erase(to_overwrite_, best_folder(kind)) > 0) best_[kind].is_owned = true;
    place_best(kind, std::exchange(best_[kind].recovered, ""));
  }
  for (const std::string& folder : std::exchange(to_overwrite_, {})) discard(folder);
  for (const std::string& folder : std::exchange(to_set_aside_, {})) set_aside(folder);
}

void RunFolder::place_best(size_t kind, const std::string& file) {
  const std::string best = fs::path(best_folder(kind)) / kModelFileName;
  if (!std::exchange(best_[kind].is_owned, true) && fs::exists(best)) {
    if (checksum_of(best) == best_[kind].checksum) return files_.note_written(best, FileSum::of(best));
    set_aside(best_folder(kind));
  }
  dyseg::copy_file(file, best, OutputFile::Commit::Durable);
}

// best_model comes last. After a kill before that, the checkpoint's own model is the best one, and is recovered.
std::string RunFolder::save(const std::vector<const Model*>& models, TrainState state) {
  const fs::path staged = fs::path(path_) / kStaging;
  std::string target = fs::path(path_) / checkpoint_name(state.iteration);
  const auto is_best = [&](size_t kind) { return state.best[kind].iteration == state.iteration; };
  try {
    for (size_t kind = 0; kind < models.size(); ++kind) {
      const fs::path file = staged / kModelKinds[kind].file;
      save_model(*models[kind], file);
      if (is_best(kind) || !best_[kind].checksum.empty())
        state.best[kind].checksum = is_best(kind) ? checksum_of(file) : best_[kind].checksum;
    }
    write_train_state(staged, state);
  } catch (const Error&) {
    fs::remove_all(staged);  // On a full disk, it would be in the next attempt's way.
    throw;
  }
  make_way();
  files_.rescue_from(target);
  for (const auto& entry : fs::directory_iterator(staged))
    files_.note_written(target / entry.path().filename(), FileSum::of(entry.path()));
  replace_folder(staged, target);
  for (size_t kind = 0; kind < models.size(); ++kind) {
    if (!is_best(kind)) continue;
    best_[kind].checksum = state.best[kind].checksum;
    place_best(kind, fs::path(target) / kModelKinds[kind].file);
  }
  if (own_.empty() || own_.back() != target) own_.push_back(target);
  for (; keep_ > 0 && std::ssize(own_) > keep_; own_.pop_front()) discard(own_.front());
  return target;
}

}  // namespace dyseg
