#include <algorithm>

#include <fmt/core.h>

#include <dyseg/data/check/survey.h>

namespace dyseg {
namespace {

constexpr size_t kManyValues = 24;

}  // namespace

int64_t ObjectNumbers::lumps_in(const LabelReader& mask) {
  return std::ranges::count_if(mask.census(), [&](const auto& entry) {
    const auto& [stored, tally] = entry;
    const bool fills_its_box = 3 * tally.pixels >= int64_t{tally.bounds.width} * tally.bounds.height;
    return stored.code != 0 && fills_its_box && 20 * tally.pixels <= mask.size().area();
  });
}

void ObjectNumbers::add(std::set<int64_t> values, int64_t lumps) {
  values.erase(0);
  if (values.empty()) return;
  // 255 may be missing, as it passes for the ignored value.
  const int64_t gaps = *values.rbegin() - std::ssize(values);
  all_count_from_one_ = all_count_from_one_ && gaps <= (*values.rbegin() > 255 ? 1 : 0) && *values.begin() == 1;
  counts_.insert(*values.rbegin());
  uses_ += std::ssize(values);
  lumps_ += lumps;
  if (values_.size() < kManyValues) values_.merge(values);
}

// Classes come and go in any combination, and most cover more than one spot.
std::optional<std::string> ObjectNumbers::finding() const {
  if (all_count_from_one_ && counts_.size() >= 3 && *counts_.rbegin() >= 6) {
    return fmt::format("each mask counts from 1 without a gap, up to between {} and {}", *counts_.begin(),
                       *counts_.rbegin());
  }
  if (values_.size() >= kManyValues && 10 * lumps_ >= 9 * uses_)
    return "the masks hold many values, and in a mask each is one small lump";
  return std::nullopt;
}

}  // namespace dyseg
