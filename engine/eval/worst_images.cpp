#include <algorithm>
#include <filesystem>

#include <nlohmann/json.hpp>

#include <dyseg/engine/eval/evaluation.h>
#include <dyseg/framework/ranks/ranks.h>

namespace dyseg {
namespace {

constexpr ptrdiff_t kCount = 6;

}  // namespace

WorstImages::Entry* WorstImages::insert(const Entry& entry) {
  const auto order = [](const Entry& own) { return std::tuple(own.lowest_iou, -own.wrong_share, own.index); };
  const ptrdiff_t place = std::ranges::upper_bound(entries_, order(entry), {}, order) - entries_.begin();
  if (place >= kCount) return nullptr;
  entries_.insert(entries_.begin() + place, entry);
  if (std::ssize(entries_) > kCount) entries_.pop_back();
  return &entries_[place];
}

void WorstImages::offer(const Dataset& dataset, int64_t index, const std::vector<int64_t>& by_class, double wrong_share,
                        const Preview& preview) {
  const int64_t classes = std::ssize(by_class) / 3;
  Entry own{1, wrong_share, 0, index};
  for (int64_t id = 0; id < classes; ++id) {
    const int64_t both = by_class[2 * classes + id];
    const double iou = static_cast<double>(both) / static_cast<double>(by_class[id] + by_class[classes + id] - both);
    if (by_class[id] > 0 && iou < own.lowest_iou) own = {iou, wrong_share, id, index};
  }
  Entry* entry = insert(own);
  if (entry == nullptr) return;
  const std::filesystem::path file = dataset.files(index).image;
  entry->name = file.parent_path().filename() / file.filename();
  entry->pictures = preview.pictures(class_palette(dataset.facts().num_classes), dataset.facts().ignore_index);
}

void WorstImages::merge_ranks() {
  if (rank_count() == 1) return;
  nlohmann::json own = nlohmann::json::array();
  for (const auto& [lowest_iou, wrong_share, weakest_class, index, name, pictures] : std::exchange(entries_, {}))
    own.push_back({lowest_iou, wrong_share, weakest_class, index, name, pictures.image, pictures.label,
                   pictures.prediction, pictures.errors});
  std::string packed;
  nlohmann::json::to_msgpack(own, packed);  // Unlike JSON, it takes any bytes.
  for (const std::string& bytes : from_all_ranks(packed)) {
    for (const auto& entry : nlohmann::json::from_msgpack(bytes))
      insert({entry[0], entry[1], entry[2], entry[3], entry[4], {entry[5], entry[6], entry[7], entry[8]}});
  }
}

}  // namespace dyseg
