#pragma once

#include <mutex>
#include <optional>
#include <string>

#include <dyseg/data/images/files/file_part.h>
#include <dyseg/framework/support/lru_cache.h>

namespace dyseg {

/// Keeps what took long to learn of the latest files. Threads wait for each other only if they want the same.
template <class Facts>
class FileFacts {
 public:
  explicit FileFacts(size_t files) : kept_(files) {}

  /// `variant` tells several ways of reading one file apart.
  template <class Learn>
  Facts get(const std::string& file, const std::string& variant, const Learn& learn) {
    const auto slot = *kept_.get(file + identity_of_file(file) + variant, [] { return std::make_shared<Slot>(); });
    const std::lock_guard lock(slot->mutex);
    if (!slot->facts) slot->facts.emplace(learn());
    return *slot->facts;
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::optional<Facts> facts;
  };

  LruCache<std::string, std::shared_ptr<Slot>> kept_;
};

}  // namespace dyseg
