#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/engine/weights/fetch/fetch.h>
#include <dyseg/engine/weights/hub.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/on_demand.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {

namespace fs = std::filesystem;
namespace {

constexpr const char* kPaddleFile = "model.pdparams";
constexpr const char* kConfigFile = "config.json";
constexpr const char* kNoConfig = "{}";  // For a model that has none, so that it is asked for only once.

/// Lets one process at a time fill a folder, so that the ranks of a job download once.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) {
    std::error_code reported_on_writing;
    fs::create_directories(folder, reported_on_writing);
    descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor_ >= 0) flock(descriptor_, LOCK_EX);
  }
  ~FolderLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

void download(const Value& location, const std::string& url, const fs::path& target, const std::string& token = "") {
  if (fs::exists(target)) return;
  log_info("Downloading {} to {}.", url, target.string());
  std::optional<Progress> bar;
  const auto show = [&](int64_t done, int64_t total) {
    if (!bar && total >= 1 << 20) bar.emplace("download, MiB", total >> 20, done >> 20);
    if (bar) bar->update(done >> 20);
  };
  DownloadFailure failure;
  DYSEG_PART_FUNCTION("fetch", dyseg_download)({url, target, token, show}, failure);
  if (failure.reason.empty()) return;
  const bool is_hub = location.as_text().starts_with("hf://");
  if (failure.status == 404 && is_hub && target.filename() == kConfigFile) return write_file(target, kNoConfig);
  if (failure.status == 404) {
    location.fail("the download failed, as {} does not exist (404). Check the name{}", url,
                  is_hub
                      ? " and the revision. dyseg reads one model.safetensors: if the model has a pytorch_model.bin or "
                        "shards, save it so, and name that file"
                      : "");
  }
  // The hub answers so for a name that does not exist, too.
  const bool is_refused = is_hub && (failure.status == 401 || failure.status == 403);
  location.fail("the download failed: {}. {}Without a network, fetch {} elsewhere and put it at {}", failure.reason,
                is_refused ? "Check the name; a private or gated model needs an HF_TOKEN that has access. " : "", url,
                target.string());
}

/// A login page or a damaged file must not stay in the cache for good.
void keep_only_if_sound(const Value& location, const std::vector<fs::path>& files, const std::function<void()>& check) {
  try {
    check();
  } catch (const InputError& error) {
    for (const fs::path& file : files) fs::remove(file);
    location.fail("what came from {} cannot be used, and was removed: {}", location.as_text(), error.what());
  }
}

void download_weights(const Value& location, const std::string& url, const fs::path& target) {
  if (fs::exists(target)) return;
  download(location, url, target);
  keep_only_if_sound(location, {target}, [&] { read_weights(target); });
}

void fetch_from_hub(const Value& location, const HubModel& model, const fs::path& target) {
  const std::string file = target.filename();
  fs::remove(target);  // A link dangles once the hub's cache is cleaned.
  if (const auto cached = model.cached(file)) return fs::create_symlink(*cached, target);
  if (file == kConfigFile && model.is_known_to_lack(file)) return write_file(target, kNoConfig);
  if (hub_is_offline()) {
    location.fail(
        "HF_HUB_OFFLINE is set, and no cache has the model's {}. Unset it, or fetch {} elsewhere and put it at {}",
        file, model.url_of(file), target.string());
  }
  download(location, model.url_of(file), target, hub_token());
}

std::string from_hugging_face(const Value& location) {
  const HubModel model(location);
  const fs::path folder = fs::path(cache_folder()) / "pretrained" / model.folder_name();
  const fs::path weights = folder / "model.safetensors";
  const fs::path config = folder / kConfigFile;
  const auto cached = model.cached(weights.filename());
  if (!fs::exists(weights) && cached && model.cached(config.filename())) return *cached;
  const FolderLock lock(folder);
  if (!fs::exists(weights)) {
    if (fs::is_symlink(weights)) fs::remove(config);  // It was of the commit that the hub's cache had.
    fetch_from_hub(location, model, weights);
    keep_only_if_sound(location, {weights}, [&] { read_weights(weights); });
  }
  if (!fs::exists(config)) fetch_from_hub(location, model, config);
  return weights;
}

std::string from_url(const Value& location) {
  const std::string& url = location.as_text();
  std::string name = fs::path(url.substr(0, url.find_first_of("?#"))).filename();
  const bool is_archive = std::ranges::any_of(std::array{".tar.gz", ".tgz", ".tar", ".zip"},
                                              [&](const char* end) { return name.ends_with(end); });
  if (!is_plain_name(name)) name = is_archive ? "archive" : "weights";
  const std::string stem = name.substr(0, name.find('.'));
  const fs::path paddlesegs = fs::path(variable_or("SEG_HOME", variable_or("HOME", ".") + "/.paddleseg")) /
                              "pretrained_model" / stem / kPaddleFile;
  if (std::error_code ignored; is_archive && fs::exists(paddlesegs, ignored)) return paddlesegs;

  const fs::path folder =
      fmt::format("{}/pretrained/{}-{:016x}", cache_folder(), stem, RandomKey(0).derive(url).bits(0));
  const FolderLock lock(folder);
  if (!is_archive) {
    download_weights(location, url, folder / name);
    return folder / name;
  }
  const fs::path unpacked = folder / kPaddleFile;
  if (fs::exists(unpacked)) return unpacked;
  download(location, url, folder / name);
  keep_only_if_sound(location, {folder / name, unpacked}, [&] {
    OutputFile file(unpacked);
    DYSEG_PART_FUNCTION("fetch", dyseg_unpack)(folder / name, kPaddleFile, file);
    file.commit(OutputFile::Commit::Durable);
    read_weights(unpacked);
  });
  fs::remove(folder / name);
  return unpacked;
}

}  // namespace

std::string fetch_weights(const Value& location) {
  const std::string& text = location.as_text();
  if (text.starts_with("hf://")) return from_hugging_face(location);
  if (text.starts_with("http://") || text.starts_with("https://")) return from_url(location);
  if (text.find("://") != std::string::npos)
    location.fail("expected a file, or a URL that starts with https://, http:// or hf://, found '{}'", text);
  const fs::path path = resolve_path(location);
  if (!fs::is_directory(path)) return path;
  return fs::exists(path / kPaddleFile) ? path / kPaddleFile : path / "model.safetensors";
}

}  // namespace dyseg
