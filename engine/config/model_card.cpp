#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/datasets/yaml.h>
#include <dyseg/engine/config/model_card.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

constexpr const char* kFormat = "dyseg.model";

void require_agreement(const Value& config, const char* key, int64_t expected, const char* other) {
  if (!config[key].is_null() && config[key].as_integer() != expected) {
    config[key].fail("{} here, but {} for {}. Make them agree.", config[key].as_integer(), expected, other);
  }
}

DatasetFacts dataset_facts(const Config& config) {
  if (config["train_dataset"].is_null()) return DatasetFacts::of(config.require("val_dataset"));
  DatasetFacts train = DatasetFacts::of(config["train_dataset"]);
  if (const Value& val_config = config["val_dataset"]; !val_config.is_null()) {
    const DatasetFacts val = DatasetFacts::of(val_config);
    require_agreement(val_config, "num_classes", train.num_classes, "train_dataset");
    if (val.form != train.form)
      val_config.fail("it has {}, but train_dataset has {}. Make them the same.", val.form.to_json(),
                      train.form.to_json());
    if (val.channels != train.channels)
      val_config.fail("img_channels is {} here, but {} for train_dataset", val.channels, train.channels);
    if (val.range != train.range)
      val_config.fail("value_range is {} here, but {} for train_dataset", val.range.to_json(), train.range.to_json());
    if (train.class_names.empty()) train.class_names = val.class_names;
    train.coding.map = val.coding.map;
  }
  return train;
}

Value spelt_out(const char* kind, const Value& config, const Value& implied) {
  const Options options = resolve_options(find_component(kind, config), config, implied);
  Value result = Value::map();
  result.set_origin(config.origin());
  result.set("type", config["type"]);
  Value for_backbone = ModelOnBackbone::implied_for_backbone(options);
  for (const Value& value : implied.as_map()) for_backbone.set(value.key(), value);
  for (const Value& value : options.all().as_map()) {
    if (value.is_null() || value.key() == "pretrained") continue;
    result.set(value.key(), value.key() == "backbone" ? spelt_out(Backbone::kKind, value, for_backbone) : value);
  }
  return result;
}

Value parse_entry(const Metadata& metadata, const std::string& key, const std::string& path) {
  if (!metadata.contains(key)) throw InputError("{}: the metadata has no '{}'", path, key);
  return parse_yaml(metadata.at(key), {fmt::format("{} ({})", path, key), ""}, LineNumbers::Hidden);
}

}  // namespace

ModelCard ModelCard::from_config(const Config& config) {
  DatasetFacts facts = dataset_facts(config);
  const Value& model = config.require("model");
  require_agreement(model, "num_classes", facts.num_classes, "the data set");
  require_agreement(model, "in_channels", facts.channels, "the data set's img_channels");
  require_agreement(model["backbone"], "in_channels", facts.channels, "the data set's img_channels");
  Value implied = Value::map();
  implied.set("num_classes", Value::integer(facts.num_classes));
  implied.set("in_channels", Value::integer(facts.channels));

  for (auto c = std::ssize(facts.class_names); c < facts.num_classes; ++c)
    facts.class_names.push_back(std::to_string(c));
  const Value transforms = config["val_dataset"].is_null()
                               ? Transforms(config["train_dataset"]["transforms"]).evaluation_part()
                               : config["val_dataset"]["transforms"];
  Transforms(transforms).require_fit_for_evaluation();
  Value test_config = config["test_config"];
  if (facts.coding.numbers_objects) test_config.set("contact_class", Value::integer(kContactClass));
  return {spelt_out(SegmentationModel::kKind, model, implied),
          transforms,
          test_config,
          facts.class_names,
          facts.range,
          facts.label_map_text(),
          facts.form};
}

bool ModelCard::is_in(const Metadata& metadata, const std::string& path) {
  if (!metadata.contains("format") || !metadata.at("format").starts_with("dyseg.")) return false;
  check_format(metadata, kFormat, kFormatVersion, path);
  return true;
}

ModelCard ModelCard::from_metadata(const Metadata& metadata, const std::string& path) {
  if (!is_in(metadata, path))
    throw InputError("{}: the file holds weights but does not describe its model. Give --config too.", path);
  ModelCard card{parse_entry(metadata, "model", path),
                 parse_entry(metadata, "transforms", path),
                 parse_entry(metadata, "test_config", path),
                 {}};
  const Value names = parse_entry(metadata, "class_names", path);
  for (const Value& name : names.as_list()) card.class_names.push_back(name.as_text());
  if (metadata.contains("label_map")) card.label_map = metadata.at("label_map");
  if (metadata.contains("value_range")) {
    const Value bands = parse_entry(metadata, "value_range", path);
    card.range = ValueRange(bands, std::ssize(bands.as_list()));
  }
  if (metadata.contains("image_form"))
    card.form = ImageForm::of({"image_form", ImageForm::declared(), parse_entry(metadata, "image_form", path)});
  if (metadata.contains("tuned_on")) card.tuned_on = metadata.at("tuned_on");
  return card;
}

std::optional<int64_t> ModelCard::contact_class() const {
  return test_config["contact_class"].is_null() ? std::nullopt
                                                : std::optional(test_config["contact_class"].as_integer());
}

std::shared_ptr<const Task> ModelCard::build_task(int64_t classes) const {
  const Value& named = test_config["task"];
  const bool overlaps = !test_config["use_multilabel"].is_null() && test_config["use_multilabel"].as_boolean();
  if (overlaps && !named.is_null()) named.fail("use_multilabel chooses a task too. Leave one of them out.");
  const std::shared_ptr<Task> task = !named.is_null()
                                         ? build<Task>(named, Value::map({{"num_classes", std::to_string(classes)}}))
                                     : overlaps ? overlapping_task(classes)
                                                : std::make_shared<Task>(classes);
  const Value& tunes = test_config["tune_thresholds"];
  if (!tunes.is_null() && tunes.as_boolean() && task->threshold_count() == 0)
    tunes.fail("thresholds are for two classes, or for classes that overlap. Leave it out.");
  if (const Value& given = test_config["thresholds"]; !given.is_null()) {
    std::vector<double> thresholds;
    for (const Value& number : given.kind() == Value::Kind::List ? given.as_list() : std::vector{given})
      thresholds.push_back(number.as_number());
    if (std::ssize(thresholds) != task->threshold_count() ||
        std::ranges::any_of(thresholds, [](double p) { return !(p > 0 && p < 1); }))
      given.fail("the model takes {} numbers between 0 and 1, found {}", task->threshold_count(), given.to_json());
    task->set_thresholds(thresholds);
  }
  return task;
}

Metadata ModelCard::to_metadata() const {
  std::vector<std::string> names;
  names.reserve(class_names.size());
  for (const std::string& name : class_names) names.push_back(json_quoted(name));
  const bool needs_newest = form != ImageForm() || test_config.contains("thresholds") ||
                            test_config.contains("tune_thresholds") || contact_class();
  Metadata metadata{{"format", kFormat},
                    {"format_version", std::to_string(needs_newest    ? kFormatVersion
                                                      : range.empty() ? 1
                                                                      : 2)},
                    {"model", model.to_json()},
                    {"transforms", transforms.to_json()},
                    {"test_config", test_config.to_json()},
                    {"class_names", "[" + join(names) + "]"}};
  if (label_map) metadata["label_map"] = *label_map;
  if (!range.empty()) metadata["value_range"] = range.to_json();
  if (form != ImageForm()) metadata["image_form"] = form.to_json();
  if (!tuned_on.empty()) metadata["tuned_on"] = tuned_on;
  return metadata;
}

void check_format(const Metadata& metadata, const std::string& format, int newest_version, const std::string& path) {
  const auto entry = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : "none"; };
  if (entry("format") != format)
    throw InputError("{}: expected a {} file, but its format is {}", path, format, entry("format"));
  const int64_t version = parse_integer(entry("format_version")).value_or(0);
  if (version < 1 || version > newest_version) {
    throw InputError("{}: its format version is {}, and this dyseg reads up to {}. Use a newer dyseg.", path,
                     entry("format_version"), newest_version);
  }
}

}  // namespace dyseg
