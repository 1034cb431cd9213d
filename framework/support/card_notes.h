#pragma once

#include <map>
#include <optional>
#include <string>

namespace dyseg {

/// What has been found out about one kind of GPU, in a file of the cache folder. Losing the file costs only time.
class CardNotes {
 public:
  /// Each `identity` (see Backend) has a folder of its own for each version of dyseg.
  CardNotes(const std::string& identity, const char* file_name);

  std::optional<int64_t> find(const std::string& subject) const;
  /// A file that cannot be written gets one line in the log.
  void keep(const std::string& subject, int64_t number);

 private:
  std::string path_;
  std::map<std::string, int64_t> numbers_;
  bool writable_ = true;
};

}  // namespace dyseg
