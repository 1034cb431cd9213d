#include <numeric>
#include <ranges>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <dyseg/data/datasets/accepted.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/engine/config/model_card.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/engine/train/data_check.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

std::string class_name(const Dataset& dataset, size_t id) {
  return id < dataset.facts().class_names.size() ? dataset.facts().class_names[id] : std::to_string(id);
}

std::string describe_sizes(const Survey& survey) {
  std::vector<std::pair<Size2, int64_t>> sizes(survey.sizes.begin(), survey.sizes.end());
  std::sort(sizes.begin(), sizes.end(), [](const auto& a, const auto& b) { return a.first.area() > b.first.area(); });
  std::vector<std::string> parts;
  parts.reserve(sizes.size());
  for (const auto& [size, count] : sizes) parts.push_back(fmt::format("{} of {} x {}", count, size.width, size.height));
  return join(parts, 5);
}

std::string class_table(const CheckedSet& set) {
  const Survey& survey = set.survey;
  const auto total = static_cast<double>(std::accumulate(survey.class_pixels.begin(), survey.class_pixels.end(),
                                                         survey.ignored_pixels + survey.missing_pixels));
  size_t width = 9;
  for (const std::string& name : set.dataset->facts().class_names) width = std::max(width, name.size());
  const auto row = [&](const std::string& name, int64_t pixels, const std::string& images) {
    return fmt::format("\n  {:<{}}  {:>14}  {:>6.2f}%  {:>7}", name, width, pixels,
                       100 * static_cast<double>(pixels) / std::max(total, 1.0), images);
  };
  std::string table = fmt::format("\n  {:<{}}  {:>14}  {:>7}  {:>7}", "class", width, "pixels", "share", "images");
  for (size_t id = 0; id < survey.class_pixels.size(); ++id)
    table += row(class_name(*set.dataset, id), survey.class_pixels[id], std::to_string(survey.class_images[id]));
  if (survey.missing_pixels > 0) table += row("(no data)", survey.missing_pixels, "");
  return table + row("(ignored)", survey.ignored_pixels, "");
}

std::vector<std::string> warnings_of(const CheckedSet& set) {
  std::vector<std::string> warnings = set.dataset->warnings();
  std::ranges::copy(set.survey.remarks.warnings(), std::back_inserter(warnings));
  if (const auto misfit = set.survey.scale_use.misfit(set.dataset->facts().range))
    warnings.push_back(fmt::format("{}: {}", set.key, *misfit));
  return warnings;
}

constexpr const char* kUsedOtherwise = "The model would be scored and used otherwise than it is trained.";
constexpr FaultKind kOtherNormalize{"Data sets whose Normalize differs", kUsedOtherwise};
constexpr FaultKind kOtherClasses{"Data sets whose classes differ", kUsedOtherwise};
constexpr FaultKind kSharedImages{"Validation images that are also trained on",
                                  "They would flatter the scores. Keep each in one set."};

/// Also without validation: the model's file keeps val_dataset's transforms.
void note_disagreements(const Config& config, CheckedSet& train) {
  const Value& val = config[kValSet];
  if (val.is_null()) return;
  const DatasetFacts& facts = train.dataset->facts();
  const auto note = [&](const std::optional<std::string>& finding, Oddity oddity) {
    if (finding && !accepts(val, oddity))
      train.survey.faults.emplace_back(oddity == Oddity::OtherClasses ? kOtherClasses : kOtherNormalize,
                                       *finding + " " + how_to_accept(kValSet, oddity));
  };
  note(normalize_disagreement(config[kTrainSet]["transforms"], kTrainSet, val["transforms"], kValSet, facts.channels),
       Oddity::OtherNormalize);
  note(class_disagreement(facts.class_names, kTrainSet, DatasetFacts::of(val).class_names, kValSet),
       Oddity::OtherClasses);
  note(label_map_disagreement(config[kTrainSet], val), Oddity::OtherClasses);
}

void note_shared_images(const CheckedSet& trained, CheckedSet& scored) {
  std::vector<std::string> shared;
  for (const auto& [content, index] : scored.survey.index_by_content) {
    if (trained.survey.index_by_content.contains(content)) shared.push_back(scored.dataset->files(index).image);
  }
  if (shared.empty()) return;
  std::ranges::sort(shared);
  scored.survey.faults.emplace_back(
      kSharedImages, fmt::format("{} images of {} are in {} too: {}. {}", shared.size(), scored.key, trained.key,
                                 join(shared, 5), how_to_accept(kValSet, Oddity::SharedImages)));
}

}  // namespace

DataCheck::DataCheck(const Config& config, const std::vector<std::string>& keys, bool trusts_earlier) {
  for (const std::string& key : keys) {
    const Value& given = key == kUnlabeledSet ? config["semi_supervised"][key] : config[key];
    if (given.is_null()) continue;
    sets_.push_back(
        {key,
         list_dataset(key == kUnlabeledSet ? unlabeled_dataset_config(given, config.require(kTrainSet)) : given),
         {}});
  }
  for (auto& [key, dataset, survey] : sets_) {
    count_heap_growth();
    Progress progress("check " + key, dataset->size());
    survey = survey_dataset(*dataset, {trusts_earlier, [&](int64_t done) { progress.update(done); }});
    log_info("Checked {}: {} {}, {} of them unchanged since the last check.", key, dataset->size(),
             key == kUnlabeledSet ? "images" : "pairs", dataset->size() - survey.decoded);
    const int64_t batch = config.images_per_step() * rank_count();
    if (key != kValSet && dataset->size() < batch && !dataset->facts().samples_by_area &&
        dataset->listing().faults.empty()) {
      survey.faults.emplace_back(fault::kTooFew,
                                 fmt::format("a batch takes {} images, but {} has {}", batch, key, dataset->size()));
    }
  }
  if (sets_.empty() || sets_[0].key != kTrainSet) return;
  note_disagreements(config, sets_[0]);
  if (sets_.back().key != kValSet || accepts(config[kValSet], Oddity::SharedImages)) return;
  for (size_t i = 0; i + 1 < sets_.size(); ++i) note_shared_images(sets_[i], sets_.back());
}

const CheckedSet& DataCheck::operator[](const std::string& key) const {
  const auto found = std::find_if(sets_.begin(), sets_.end(), [&](const CheckedSet& set) { return set.key == key; });
  if (found == sets_.end()) throw InputError("the config needs '{}'", key);
  return *found;
}

std::vector<std::string> DataCheck::warnings() const {
  std::vector<std::string> warnings;
  for (const CheckedSet& set : sets_) {
    for (const std::string& warning : warnings_of(set)) {
      if (std::ranges::find(warnings, warning) == warnings.end()) warnings.push_back(warning);
    }
  }
  if (sets_.empty() || sets_[0].key != kTrainSet) return warnings;
  const auto& [key, dataset, survey] = sets_[0];
  std::vector<std::string> unseen;
  for (size_t id = 0; id < survey.class_pixels.size() && survey.faults.empty(); ++id) {
    if (survey.class_pixels[id] == 0 && static_cast<int64_t>(id) != dataset->facts().ignore_index)
      unseen.push_back(class_name(*dataset, id));
  }
  if (!unseen.empty())
    warnings.push_back(fmt::format("No training pixel has class {}. Is num_classes right?", join(unseen, 10)));
  return warnings;
}

void DataCheck::require_sound() const {
  constexpr size_t kMostShown = 20;
  std::map<std::string, std::vector<const DataFault*>> by_kind;
  size_t count = 0;
  std::string advice;
  for (const CheckedSet& set : sets_) {
    for (const DataFault& fault : set.survey.faults) by_kind[fault.kind().title].push_back(&fault);
    count += set.survey.faults.size();
    if (advice.empty()) advice = set.survey.advice;
  }
  if (count == 0) return;
  std::string report = fmt::format("the data has {} fault{}: {}.", count, count == 1 ? "" : "s",
                                   fmt::join(std::views::keys(by_kind), "; "));
  for (const auto& [title, faults] : by_kind) {
    report += fmt::format("\n\n{} ({}). {}", title, faults.size(), faults[0]->kind().fix);
    for (size_t i = 0; i < std::min(faults.size(), kMostShown); ++i) report += "\n  " + faults[i]->finding();
    if (faults.size() > kMostShown)
      report += fmt::format("\n  and {} more, which dyseg check --json lists", faults.size() - kMostShown);
  }
  throw InputError(advice.empty() ? report : report + "\n\n" + advice);
}

void DataCheck::log_statistics() const {
  for (const CheckedSet& set : sets_) {
    log_info("{}: {}.{}", set.key, describe_sizes(set.survey), set.key == kUnlabeledSet ? "" : class_table(set));
    if (set.key == kTrainSet)
      log_info("Suggested class weights (weight: auto): {}", Value::numbers(set.survey.class_weights()).to_json());
  }
}

std::string DataCheck::to_json() const {
  using Json = nlohmann::ordered_json;
  Json json{{"faults", Json::array()}, {"warnings", warnings()}};
  for (const auto& [key, dataset, survey] : sets_) {
    for (const DataFault& fault : survey.faults) {
      json["faults"].push_back(
          {{"dataset", key}, {"kind", fault.kind().title}, {"found", fault.finding()}, {"fix", fault.kind().fix}});
    }
    json[key] = {{"images", dataset->size()},
                 {"class_pixels", survey.class_pixels},
                 {"class_images", survey.class_images},
                 {"ignored_pixels", survey.ignored_pixels},
                 {"no_data_pixels", survey.missing_pixels},
                 {"suggested_weights", survey.class_weights()},
                 {"sizes", Json::array()}};
    for (const auto& [size, count] : survey.sizes)
      json[key]["sizes"].push_back({{"width", size.width}, {"height", size.height}, {"images", count}});
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace dyseg
