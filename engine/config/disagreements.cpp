#include <map>

#include <fmt/ranges.h>

#include <dyseg/data/datasets/accepted.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/config/model_card.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// With the defaults spelt out, so that two spellings of one Normalize read the same.
std::string normalizing_in(const Value& transforms, int64_t channels) {
  const auto text_of = [](const std::vector<float>& numbers) {
    return fmt::format("[{:.5g}]", fmt::join(numbers, ", "));
  };
  std::vector<std::string> steps;
  for (const Value& step : transforms.as_list()) {
    if (const auto own = Transforms(Value::list({step})).final_normalization(channels))
      steps.push_back(fmt::format("mean {} and std {}", text_of(own->mean), text_of(own->deviation)));
  }
  return steps.empty() ? "none" : join(steps);
}

std::map<std::string, std::string> entries_of(const Value& map) {
  std::map<std::string, std::string> entries;
  if (map.is_null()) return entries;
  for (const Value& entry : map.as_map()) {
    if (entry.key() != entry.as_text()) entries.emplace(lower_case(entry.key()), entry.as_text());
  }
  return entries;
}

}  // namespace

std::optional<std::string> normalize_disagreement(const Value& a, const std::string& a_is, const Value& b,
                                                  const std::string& b_is, int64_t channels) {
  const std::string first = normalizing_in(a, channels);
  const std::string second = normalizing_in(b, channels);
  if (first == second) return std::nullopt;
  return fmt::format("Normalize disagrees: {} has {}, but {} has {}. Make them the same.", a_is, first, b_is, second);
}

std::optional<std::string> label_map_disagreement(const Value& a, const Value& b) {
  if (entries_of(a["label_map"]) == entries_of(b["label_map"])) return std::nullopt;
  return fmt::format("label_map disagrees: {} has {}, but {} has {}. Make them the same.", a.key(),
                     a["label_map"].to_json(), b.key(), b["label_map"].to_json());
}

void require_data_as_trained(const ModelCard& stored, const std::string& path, const ModelCard& wanted,
                             const Value& val_dataset, int64_t channels) {
  const auto require_none = [&](const std::optional<std::string>& finding, Oddity oddity) {
    if (finding && !accepts(val_dataset, oddity))
      throw InputError("{} {}", *finding, how_to_accept("val_dataset", oddity));
  };
  if (stored.range != wanted.range) {
    require_none(fmt::format("{} was trained with value_range {}, but the config has {}. Make them the same.", path,
                             stored.range.to_json(), wanted.range.to_json()),
                 Oddity::OtherNormalize);
  }
  if (stored.form != wanted.form) {
    require_none(fmt::format("{} was trained with {}, but the config has {}. Make them the same.", path,
                             stored.form.to_json(), wanted.form.to_json()),
                 Oddity::OtherNormalize);
  }
  require_none(normalize_disagreement(stored.transforms, path, wanted.transforms, "the config", channels),
               Oddity::OtherNormalize);
  // With classes in another order, the map is another too.
  const std::vector<std::string> own_names =
      val_dataset.is_null() ? wanted.class_names : DatasetFacts::of(val_dataset).class_names;
  if (!val_dataset.is_null() && own_names != stored.class_names &&
      DatasetFacts::of(val_dataset).can_match_classes(stored.class_names))
    return;
  for (const std::vector<std::string>& names : {own_names, wanted.class_names})
    require_none(class_disagreement(stored.class_names, path, names, "the config's data"), Oddity::OtherClasses);
  if (stored.label_map && wanted.label_map && stored.label_map != wanted.label_map) {
    require_none(fmt::format("{} was trained with label_map {:.200}, but the config has {:.200}. Make them the same.",
                             path, *stored.label_map, *wanted.label_map),
                 Oddity::OtherClasses);
  }
}

}  // namespace dyseg
