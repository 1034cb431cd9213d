// Files that cannot be read in parts are decoded once, onto a disk, where the pixels cost no resident memory.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <dyseg/data/images/cache/scratch_file.h>

namespace dyseg {

/// A stretch of a scratch file. It stays valid while it is held, even if the cache lets go of it.
struct Decoded {
  void write(size_t at, const void* source, size_t bytes) const { file->write(offset + at, source, bytes); }
  void read(size_t at, void* destination, size_t bytes) const { file->read(offset + at, destination, bytes); }

  std::shared_ptr<const ScratchFile> file;
  size_t offset = 0;
};

struct CacheSettings {
  std::string folder = {};          ///< See find_spill_folder().
  std::optional<size_t> size = {};  ///< By default half of the free disk, and at most 64 GiB.
};

/// Empties the cache. The settings are the whole process's.
void reset_decoded_cache(const CacheSettings& settings);
void clear_decoded_cache();

/// What becomes of a file for which the cache has no room. Crops are drawn evenly, so pushing others out gains nothing.
enum class IfFull { GiveNull, PushOthersOut };

/// Calls `fill` unless `key` is there already. If that throws an Error, so do later calls. Thread-safe.
std::shared_ptr<const Decoded> decoded_once(const std::string& key, size_t bytes, IfFull if_full,
                                            const std::function<void(const Decoded&)>& fill);

/// Outside the cache, in its folder. Throws InputError if no disk has the room.
Decoded scratch_space(size_t bytes);

}  // namespace dyseg
