#include <filesystem>
#include <fstream>

#include <sys/stat.h>

#include <dyseg/data/survey_cache.h>

namespace dyseg {
namespace {

constexpr std::string_view kFirstLine = "dyseg.survey 1";

std::string identity_of(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  // The change time also moves when a copy keeps the old modification time.
  return fmt::format("{} {} {} {}.{}\n", std::filesystem::path(path).filename().string(), status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace

SurveyCache::SurveyCache(const Dataset& dataset) {
  const DatasetFacts& facts = dataset.facts();
  settings_ = fmt::format("{} {} {}", facts.num_classes, facts.ignore_index, facts.channels);
  for (const auto& [stored, id] : facts.coding.map) settings_ += fmt::format(" {}:{}", stored.code, id);
  const std::string first =
      dataset.size() == 0 ? "" : std::filesystem::absolute(dataset.files(0).image).lexically_normal().string();
  path_ = fmt::format("{}/surveys/{:016x}", cache_folder(), std::hash<std::string>()(settings_ + first));
}

uint64_t SurveyCache::key_of(const FilePair& files) const {
  return std::hash<std::string>()(settings_ + identity_of(files.image) + identity_of(files.label));
}

void SurveyCache::load() {
  constexpr size_t kMostCounts = 1 << 16;
  std::ifstream file(path_);
  if (std::string line; !std::getline(file, line) || line != kFirstLine) return;
  PairSummary summary;
  size_t count = 0;
  for (uint64_t key = 0;
       file >> key >> summary.size.height >> summary.size.width >> summary.content >> summary.read_bytes >> count &&
       count <= kMostCounts;) {
    summary.counts.resize(count);
    for (auto& [stored, id, pixels] : summary.counts) file >> stored >> id >> pixels;
    if (file) loaded_[key] = summary;
  }
}

const PairSummary* SurveyCache::find(uint64_t key) const {
  const auto found = loaded_.find(key);
  return found == loaded_.end() ? nullptr : &found->second;
}

void SurveyCache::keep(uint64_t key, const PairSummary& summary) {
  kept_ += fmt::format("\n{} {} {} {} {} {}", key, summary.size.height, summary.size.width, summary.content,
                       summary.read_bytes, summary.counts.size());
  for (const auto& [stored, id, pixels] : summary.counts) kept_ += fmt::format(" {} {} {}", stored, id, pixels);
}

void SurveyCache::save() const {
  try {
    write_file(path_, fmt::format("{}{}\n", kFirstLine, kept_));
  } catch (const Error&) {
    return;  // The next survey decodes everything again.
  }
}

}  // namespace dyseg
