#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace dyseg {

/// Keeps the most recently used plans, so that images of ever new sizes cannot grow a process. Thread-safe.
template <class Key, class Item>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  /// The item for `key`, from `make()` if it is not kept. The handle stays valid after eviction.
  template <class Make>
  std::shared_ptr<Item> get(const Key& key, Make&& make) {
    const std::lock_guard lock(mutex_);
    auto found = entries_.find(key);
    if (found == entries_.end()) {
      auto item = std::make_shared<Item>(make());
      if (entries_.size() == capacity_) {
        entries_.erase(std::min_element(entries_.begin(), entries_.end(), [](const auto& a, const auto& b) {
          return a.second.last_use < b.second.last_use;
        }));
      }
      found = entries_.emplace(key, Entry{std::move(item), 0}).first;
    }
    found->second.last_use = ++clock_;
    return found->second.item;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
  }

 private:
  struct Entry {
    std::shared_ptr<Item> item;
    uint64_t last_use;
  };

  size_t capacity_;
  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  uint64_t clock_ = 0;
};

}  // namespace dyseg
