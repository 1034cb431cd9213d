#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace dyseg {

/// A new file of TensorBoard events in a run's folder.
class EventFile {
 public:
  using Scalars = std::vector<std::pair<std::string, double>>;

  /// Tells readers to forget what the folder's earlier files hold from `first_step` on.
  EventFile(const std::string& folder, int64_t first_step);
  void add(int64_t step, const Scalars& scalars) const;

 private:
  void add_event(int64_t step, const std::string& content) const;

  std::string path_;
};

}  // namespace dyseg
