#include <utility>

#include <dyseg/data/images/remarks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {

void Remarks::add(const std::string& remark, const std::string& file) {
  constexpr size_t kMostNamed = 20;
  Files& files = files_[remark];
  if (std::exchange(files.latest, file) == file) return;  // Another slice.
  if (files.count++ < kMostNamed) files.first.push_back(file);
}

void Remarks::add(const std::vector<std::string>& remarks, const std::string& file) {
  for (const std::string& remark : remarks) add(remark, file);
}

void Remarks::add(const Remarks& others) {
  for (const auto& [remark, files] : others.files_) {
    for (const std::string& file : files.first) add(remark, file);
    files_[remark].count += files.count - files.first.size();
  }
}

std::vector<std::string> Remarks::warnings() const {
  std::vector<std::string> all;
  all.reserve(files_.size());
  for (const auto& [remark, files] : files_) {
    const size_t more = files.count - files.first.size();
    all.push_back(
        fmt::format("{} See {}{}.", remark, join(files.first), more == 0 ? "" : fmt::format(" and {} more", more)));
  }
  return all;
}

void Remarks::log() const {
  for (const std::string& warning : warnings()) log_line(LogLevel::OwnWarning, warning);
}

}  // namespace dyseg
