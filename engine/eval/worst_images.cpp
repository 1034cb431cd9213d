#include <algorithm>
#include <filesystem>

#include <nlohmann/json.hpp>

#include <dyseg/engine/eval/worst_images.h>
#include <dyseg/engine/report/html.h>
#include <dyseg/framework/ranks/ranks.h>

namespace dyseg {
namespace {

constexpr ptrdiff_t kCount = 6;

std::string panel(const char* title, const char* media_type, const std::string& bytes) {
  return fmt::format(R"(<div><img alt="{0}" src="{1}">{0}</div>)", title, data_url(media_type, bytes));
}

}  // namespace

WorstImages::Entry* WorstImages::insert(const Entry& entry) {
  const auto order = [](const Entry& own) { return std::pair(-own.wrong_share, own.index); };
  const ptrdiff_t place = std::ranges::upper_bound(entries_, order(entry), {}, order) - entries_.begin();
  if (place >= kCount) return nullptr;
  entries_.insert(entries_.begin() + place, entry);
  if (std::ssize(entries_) > kCount) entries_.pop_back();
  return &entries_[place];
}

void WorstImages::offer(const Dataset& dataset, int64_t index, double wrong_share, const Preview& preview) {
  Entry* entry = insert({wrong_share, index});
  if (entry == nullptr) return;
  const Palette palette = class_palette(dataset.facts().num_classes);
  const int64_t ignored = dataset.facts().ignore_index;
  const std::filesystem::path file = dataset.files(index).image;
  entry->html = fmt::format(
      R"(<figure class="case"><figcaption><b>{}</b> {:.1f}% of the pixels are wrong</figcaption>{}{}{}{}</figure>)",
      html_escaped((file.parent_path().filename() / file.filename()).string()), 100 * wrong_share,
      panel("image", "image/jpeg", preview.image()), panel("label", "image/png", preview.label(palette, ignored)),
      panel("prediction", "image/png", preview.prediction(palette)),
      panel("error", "image/jpeg", preview.errors(ignored)));
}

void WorstImages::merge_ranks() {
  if (rank_count() == 1) return;
  nlohmann::json own = nlohmann::json::array();
  for (const Entry& entry : std::exchange(entries_, {})) own.push_back({entry.wrong_share, entry.index, entry.html});
  for (const std::string& text : from_all_ranks(own.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))) {
    for (const auto& entry : nlohmann::json::parse(text)) insert({entry[0], entry[1], entry[2]});
  }
}

std::string WorstImages::html() const {
  std::string figures;
  for (const Entry& entry : entries_) figures += entry.html + "\n";
  return figures;
}

}  // namespace dyseg
