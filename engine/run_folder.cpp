#include <filesystem>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <dyseg/engine/run_folder.h>
#include <dyseg/framework/files.h>
#include <dyseg/framework/text.h>

namespace dyseg {

namespace fs = std::filesystem;

// The system drops the lock when the process ends, however it ends.
RunFolder::RunFolder(std::string path, int64_t keep) : path_(std::move(path)), keep_(keep) {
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
  for (const fs::path& folder : {fs::path(path_), fs::path(path_) / kBestModelFolder}) {
    for (const auto& entry : fs::directory_iterator(folder, error)) {
      const std::string name = entry.path().filename();
      const bool is_ours = name.starts_with(kModelFileName) || name.starts_with("metrics.jsonl");
      if (name.starts_with(".staging") || (is_ours && name.ends_with(".partial"))) fs::remove_all(entry.path());
    }
  }
}

std::map<int64_t, std::string> RunFolder::checkpoints() const {
  std::map<int64_t, std::string> found;
  for (const auto& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename();
    const auto iteration = name.starts_with("iter_") ? parse_integer(name.substr(5)) : std::nullopt;
    if (iteration && entry.is_directory()) found.emplace(*iteration, entry.path());
  }
  return found;
}

std::string RunFolder::latest_checkpoint() const {
  const auto all = checkpoints();
  return all.empty() ? "" : all.rbegin()->second;
}

void RunFolder::claim(const std::string& resumed, bool overwrite) {
  for (const auto& [iteration, folder] : checkpoints()) {
    own_.push_back(folder);
    if (std::error_code ignored; fs::equivalent(folder, resumed, ignored)) return;
  }
  to_overwrite_.assign(own_.begin(), own_.end());
  own_.clear();
  if (fs::exists(fs::path(path_) / kBestModelFolder)) to_overwrite_.push_back(fs::path(path_) / kBestModelFolder);
  if (!to_overwrite_.empty() && !overwrite) {
    throw InputError(
        "{} holds an earlier run. Go on with it by --resume_model auto, choose another --save_dir, or replace it by "
        "--overwrite.",
        path_);
  }
}

void RunFolder::discard(const std::string& folder) const {
  const fs::path hidden = fs::path(path_) / ".staging.discarded";
  std::error_code ignored;              // The user may have moved it.
  fs::rename(folder, hidden, ignored);  // So that no half-deleted checkpoint is ever seen.
  fs::remove_all(hidden);
}

void RunFolder::discard_earlier_run() {
  for (const std::string& folder : std::exchange(to_overwrite_, {})) discard(folder);
}

std::string RunFolder::save(const Model& model, const TrainState& state) {
  const fs::path staged = fs::path(path_) / ".staging";
  std::string target = fs::path(path_) / fmt::format("iter_{}", state.iteration);
  try {
    write_checkpoint(staged, model, state);
  } catch (const Error&) {
    fs::remove_all(staged);  // On a full disk, it would be in the next attempt's way.
    throw;
  }
  discard_earlier_run();
  replace_folder(staged, target);
  if (own_.empty() || own_.back() != target) own_.push_back(target);
  for (; keep_ > 0 && std::ssize(own_) > keep_; own_.pop_front()) discard(own_.front());
  return target;
}

void RunFolder::save_best(const Model& model) {
  discard_earlier_run();
  save_model(model, fs::path(path_) / kBestModelFolder / kModelFileName);
}

}  // namespace dyseg
