#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <dyseg/data/paths.h>
#include <dyseg/engine/fetch/fetch.h>
#include <dyseg/engine/progress.h>
#include <dyseg/engine/weight_cache.h>
#include <dyseg/framework/log.h>
#include <dyseg/framework/on_demand.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/text.h>
#include <dyseg/framework/weight_files.h>

namespace dyseg {

namespace fs = std::filesystem;
namespace {

constexpr const char* kPaddleFile = "model.pdparams";

std::string variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? otherwise : value;
}

bool is_plain_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-'; };
  return !name.empty() && name.size() <= 128 && name[0] != '.' && std::ranges::all_of(name, is_plain);
}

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

void download(const Value& location, const std::string& url, const fs::path& target) {
  if (fs::exists(target)) return;
  log_info("Downloading {} to {}.", url, target.string());
  OutputFile file(target);
  std::optional<Progress> bar;
  const auto show = [&](int64_t done, int64_t total) {
    if (!bar && total >= 1 << 20) bar.emplace("download, MiB", total >> 20);
    if (bar) bar->update(done >> 20);
  };
  std::string failure;
  DYSEG_PART_FUNCTION("fetch", dyseg_download)(url, file, show, failure);
  if (!failure.empty())
    location.fail("the download failed: {}. Without a network, fetch {} elsewhere and put it at {}", failure, url,
                  target.string());
  file.commit(OutputFile::Commit::Durable);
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

std::string from_hugging_face(const Value& location, const std::string& repository) {
  const std::vector<std::string> names = split(repository, "/");
  if (names.size() != 2 || !std::ranges::all_of(names, is_plain_name))
    location.fail("expected hf://OWNER/NAME, such as hf://timm/resnet50d.ra2_in1k, found '{}'", location.as_text());
  const fs::path folder = fs::path(cache_folder()) / "pretrained" / names[0] / names[1];
  const std::string base =
      fmt::format("{}/{}/resolve/main/", variable("HF_ENDPOINT", "https://huggingface.co"), repository);
  const FolderLock lock(folder);
  download_weights(location, base + "model.safetensors", folder / "model.safetensors");
  download(location, base + "config.json", folder / "config.json");
  return folder / "model.safetensors";
}

std::string from_url(const Value& location) {
  const std::string& url = location.as_text();
  std::string name = fs::path(url.substr(0, url.find_first_of("?#"))).filename();
  const bool is_archive = std::ranges::any_of(std::array{".tar.gz", ".tgz", ".tar", ".zip"},
                                              [&](const char* end) { return name.ends_with(end); });
  if (!is_plain_name(name)) name = is_archive ? "archive" : "weights";
  const std::string stem = name.substr(0, name.find('.'));
  const fs::path paddlesegs =
      fs::path(variable("SEG_HOME", variable("HOME", ".") + "/.paddleseg")) / "pretrained_model" / stem / kPaddleFile;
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
  if (text.starts_with("hf://")) return from_hugging_face(location, text.substr(5));
  if (text.starts_with("http://") || text.starts_with("https://")) return from_url(location);
  if (text.find("://") != std::string::npos)
    location.fail("expected a file, or a URL that starts with https://, http:// or hf://, found '{}'", text);
  const fs::path path = resolve_path(location);
  if (!fs::is_directory(path)) return path;
  return fs::exists(path / kPaddleFile) ? path / kPaddleFile : path / "model.safetensors";
}

}  // namespace dyseg
