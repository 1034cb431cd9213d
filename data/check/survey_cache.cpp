#include <cmath>
#include <filesystem>
#include <fstream>
#include <utility>

#include <dyseg/data/check/survey_cache.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr std::string_view kFirstLine = "dyseg.survey 4";

std::string identity_of(const std::string& name) {
  const std::string file = file_of(name);
  const std::filesystem::path table =
      std::filesystem::path(file).replace_extension(".dbf");  // A Shapefile's attributes.
  return identity_of_file(file) + name.substr(file.size()) +
         (has_vector_extension(file) ? identity_of_file(table) : "");
}

}  // namespace

SurveyCache::SurveyCache(const Dataset& dataset) : form_(dataset.facts().form) {
  const DatasetFacts& facts = dataset.facts();
  settings_ = fmt::format("{} {} {} {} {} {}", facts.num_classes, facts.ignore_index, facts.channels,
                          facts.range.to_json(), facts.coding.in_alpha, facts.coding.threshold.value_or(NAN));
  if (facts.accepts_misplaced_labels) settings_ += " anywhere";
  settings_ +=
      fmt::format(" {} {} {} {} {} {}", facts.coding.layout->name(), form_.to_json(), facts.coding.shapes.field,
                  join(facts.coding.shapes.class_names), facts.coding.numbers_objects, facts.coding.keeps_spots);
  for (const auto& [stored, id] : facts.coding.map) settings_ += fmt::format(" {}:{}", stored.code, id);
  const std::string first =
      dataset.size() == 0 ? "" : std::filesystem::absolute(dataset.files(0).image).lexically_normal().string();
  path_ = fmt::format("{}/surveys/{:016x}", cache_folder(), std::hash<std::string>()(settings_ + first));
  kept_ = kFirstLine;
}

uint64_t SurveyCache::key_of(const FilePair& files) const {
  std::string text = settings_ + identity_of(files.label) + FilePart::parse(files.image).of_file("").name();
  for (const std::string& file : form_.files_of(file_of(files.image))) text += identity_of(file);
  return std::hash<std::string>()(text);
}

void SurveyCache::load() {
  constexpr size_t kMostCounts = 1 << 16, kMostSpots = 1 << 22;
  std::ifstream file(path_);
  if (std::string line; !std::getline(file, line) || line != kFirstLine) return;
  constexpr size_t kEntryBytes = 176;
  size_t room = MemoryOutlook(Device::cpu(), {}).spare().host / 2;
  PairSummary summary;
  auto& [lowest, highest, samples, outside] = summary.scale_use;
  size_t count = 0;
  size_t spots = 0;
  for (uint64_t key = 0; file >> key >> summary.size.height >> summary.size.width >> summary.content >>
                             summary.decoder_bytes >> summary.pixel_bytes >> lowest >> highest >> samples >> outside >>
                             summary.missing_pixels >> summary.lumps >> count >> spots &&
                         count <= kMostCounts && spots <= kMostSpots;) {
    const size_t bytes = kEntryBytes + count * sizeof(LabelCount) + spots * sizeof(PairSummary::Spot);
    if (bytes > room) return;
    room -= bytes;
    summary.counts.resize(count);
    for (auto& [stored, id, pixels] : summary.counts) file >> stored >> id >> pixels;
    summary.spots.resize(spots);
    for (auto& [id, x, y] : summary.spots) file >> id >> x >> y;
    if (file) loaded_[key] = summary;
  }
}

const PairSummary* SurveyCache::find(uint64_t key) const {
  const auto found = loaded_.find(key);
  return found == loaded_.end() ? nullptr : &found->second;
}

void SurveyCache::keep(uint64_t key, const PairSummary& summary) {
  constexpr size_t kMostHeld = size_t{1} << 20;
  const auto& [lowest, highest, samples, outside] = summary.scale_use;
  kept_ += fmt::format("\n{} {} {} {} {} {} {} {} {} {} {} {} {} {}", key, summary.size.height, summary.size.width,
                       summary.content, summary.decoder_bytes, summary.pixel_bytes, lowest, highest, samples, outside,
                       summary.missing_pixels, summary.lumps, summary.counts.size(), summary.spots.size());
  for (const auto& [stored, id, pixels] : summary.counts) kept_ += fmt::format(" {} {} {}", stored, id, pixels);
  for (const auto& [id, x, y] : summary.spots) kept_ += fmt::format(" {} {} {}", id, x, y);
  if (kept_.size() > kMostHeld) write_kept(false);
}

void SurveyCache::save() {
  kept_ += '\n';
  write_kept(true);
}

void SurveyCache::write_kept(bool is_last) {
  const std::string text = std::exchange(kept_, {});
  if (!can_write_) return;
  try {
    OutputFile& file = file_ ? *file_ : file_.emplace(path_);
    file.write(text);
    if (is_last) file.commit();
  } catch (const Error&) {
    can_write_ = false;  // The next survey decodes everything again.
  }
}

}  // namespace dyseg
