#include <algorithm>
#include <map>
#include <mutex>

#include <unistd.h>

#include <dyseg/data/images/cache/decoded_cache.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr size_t kMostEntries = 4096;
constexpr size_t kLargestDefault = size_t{64} << 30;

struct Entry {
  Decoded place;
  size_t bytes = 0;
  uint64_t last_use = 0;
  std::mutex filling = {};
  bool is_filled = false;
  std::exception_ptr failure = nullptr;
};

std::string folder_with_room(const CacheSettings& settings, size_t bytes) {
  const auto folder = find_spill_folder(settings.folder, bytes);
  if (!folder)
    throw InputError("it needs {} on a disk, and none has that. Name one with --spill_dir", format_bytes(bytes));
  return *folder;
}

/// All entries share one file, so that they take one descriptor.
class Cache {
 public:
  std::shared_ptr<Entry> entry_for(const std::string& key, size_t bytes, IfFull if_full) {
    if (!kept_.contains(key)) {
      if (!file_ && !open(bytes, if_full)) return nullptr;
      const auto is_full = [&] { return kept_bytes_ + bytes > size_ || kept_.size() >= kMostEntries; };
      if (is_full() && if_full == IfFull::GiveNull) return nullptr;
      while (is_full() && !kept_.empty()) drop_oldest();
      kept_[key] = place(bytes);
      kept_bytes_ += bytes;
    }
    kept_[key]->last_use = ++clock_;
    return kept_[key];
  }

  CacheSettings settings;
  pid_t process = getpid();

 private:
  bool open(size_t bytes, IfFull if_full) {
    if (if_full == IfFull::GiveNull && !find_spill_folder(settings.folder, bytes)) return false;
    const std::string folder = folder_with_room(settings, bytes);
    size_ = settings.size.value_or(std::min(free_disk_bytes(folder) / 2, kLargestDefault) / local_rank_count());
    file_ = std::make_shared<ScratchFile>(folder, 0);
    return true;
  }

  void drop_oldest() {
    const auto oldest = std::ranges::min_element(kept_, {}, [](const auto& own) { return own.second->last_use; });
    kept_bytes_ -= oldest->second->bytes;
    kept_.erase(oldest);
  }

  /// In the first gap that is wide enough.
  std::shared_ptr<Entry> place(size_t bytes) {
    std::erase_if(by_offset_, [](const auto& own) { return own.second.expired(); });
    size_t start = 0;
    for (const auto& [offset, weak] : by_offset_) {
      if (offset >= start + bytes) break;
      if (const auto held = weak.lock()) start = offset + held->bytes;
    }
    auto entry = std::make_shared<Entry>();
    entry->place = {file_, start};
    entry->bytes = bytes;
    by_offset_[start] = entry;
    return entry;
  }

  std::shared_ptr<const ScratchFile> file_;
  std::map<std::string, std::shared_ptr<Entry>> kept_;
  std::map<size_t, std::weak_ptr<Entry>> by_offset_;
  size_t size_ = 0, kept_bytes_ = 0;
  uint64_t clock_ = 0;
};

std::mutex cache_mutex;

void restart(Cache& cache, CacheSettings settings) {
  cache = {};
  cache.settings = std::move(settings);
}

/// A process that was forked must not write into its parent's file.
Cache& own_cache() {
  static Cache cache;
  if (cache.process != getpid()) restart(cache, cache.settings);
  return cache;
}

}  // namespace

void reset_decoded_cache(const CacheSettings& settings) {
  const std::lock_guard lock(cache_mutex);
  restart(own_cache(), settings);
}

void clear_decoded_cache() {
  const std::lock_guard lock(cache_mutex);
  restart(own_cache(), own_cache().settings);
}

std::shared_ptr<const Decoded> decoded_once(const std::string& key, size_t bytes, IfFull if_full,
                                            const std::function<void(const Decoded&)>& fill) {
  std::unique_lock lock(cache_mutex);
  const std::shared_ptr<Entry> entry = own_cache().entry_for(key, bytes, if_full);
  lock.unlock();
  if (!entry) return nullptr;
  const std::lock_guard filling(entry->filling);
  try {
    if (!entry->is_filled && !entry->failure) fill(entry->place);
  } catch (const Error&) {
    entry->failure = std::current_exception();
  }
  if (entry->failure) std::rethrow_exception(entry->failure);
  entry->is_filled = true;
  return {entry, &entry->place};
}

Decoded scratch_space(size_t bytes) {
  const std::lock_guard lock(cache_mutex);
  return {std::make_shared<ScratchFile>(folder_with_room(own_cache().settings, bytes), bytes)};
}

}  // namespace dyseg
