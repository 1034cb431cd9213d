#include <algorithm>
#include <filesystem>
#include <map>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/datasets/yaml.h>
#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/config/config.h>
#include <dyseg/framework/options.h>
#include <dyseg/framework/plugin.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

constexpr uint64_t kMostFileBytes = 1 << 20;
constexpr int kMostFiles = 64;

std::vector<Value> one_or_many(const Value& value) {
  return value.kind() == Value::Kind::List ? value.as_list() : std::vector{value};
}

/// Mappings merge key by key, and anything else is replaced whole.
Value merged(const Value& base, const Value& child) {
  const bool inherits = !child.contains("_inherited_") || child["_inherited_"].as_boolean();
  if (base.kind() != Value::Kind::Map || child.kind() != Value::Kind::Map || !inherits) return child;
  Value result = base;
  result.set_origin(child.origin());
  for (const Value& value : child.as_map()) result.set(value.key(), merged(base[value.key()], value));
  return result;
}

void remove_markers(Value& value) {
  value.erase("_inherited_");
  for (Value& child : value.children()) remove_markers(child);
}

/// `chain` holds the files that led here.
Value load_with_bases(const fs::path& path, std::vector<fs::path> chain, int& files_read) {
  if (++files_read > kMostFiles)
    throw InputError("{}: the config is made of more than {} files", chain.at(0).string(), kMostFiles);
  Value own = parse_yaml(read_text(path, {.most_bytes = kMostFileBytes, .can_name_encoding = false}),
                         {path, path.parent_path()}, LineNumbers::Shown);
  own.as_map();
  chain.push_back(path);
  const Value bases = own["_base_"];
  own.erase("_base_");
  if (bases.is_null()) return own;
  // Of several bases, an earlier one wins.
  for (const Value& name : one_or_many(bases)) {
    const fs::path base = path.parent_path() / name.as_text();
    if (!fs::exists(base)) name.fail("'{}' does not exist. It is taken from this file's folder.", base.string());
    if (std::any_of(chain.begin(), chain.end(),
                    [&](const fs::path& earlier) { return fs::equivalent(earlier, base); })) {
      name.fail("'{}' is its own base, through {}", base.string(), join({chain.begin(), chain.end()}));
    }
    own = merged(load_with_bases(base, chain, files_read), own);
  }
  return own;
}

/// PaddleSeg 2.4 reads `learning_rate: 0.01` or `{value, decay: {type, ...}}` where there is no lr_scheduler.
void modernize_learning_rate(Value& root) {
  const Value old = root["learning_rate"];
  if (old.is_null() || root.contains("lr_scheduler")) return;
  const bool constant = old.kind() == Value::Kind::Scalar;
  Value schedule = old["decay"].is_null() ? Value::map() : old["decay"];
  schedule.set_origin(old.origin());
  const std::map<std::string, std::string> types{
      {"poly", "PolynomialDecay"}, {"piecewise", "PiecewiseDecay"}, {"stepdecay", "StepDecay"}};
  const std::string type = schedule["type"].is_null() ? "poly" : schedule["type"].as_text();
  if (!types.contains(type)) schedule["type"].fail("must be poly, piecewise or stepdecay, found '{}'", type);
  schedule.set("type", Value::text(types.at(type)));
  schedule.set(type == "piecewise" ? "values" : "learning_rate", constant ? old : old["value"]);
  if (constant) schedule.set("end_lr", old);
  root.erase("learning_rate");
  root.set("lr_scheduler", schedule);
}

void read_none_as_null(Value& value) {
  if (value.kind() == Value::Kind::Scalar && value.as_text() == "None") value.clear();
  for (Value& child : value.children()) read_none_as_null(child);
}

/// The list item or mapping value that `name` selects. Only the last name of a path may be new.
Value& descend(Value& parent, const std::string& name, bool may_be_new, const std::string& place) {
  if (parent.kind() == Value::Kind::List) {
    const auto index = parse_integer(name);
    if (!index || *index < 0 || *index >= std::ssize(parent.children())) {
      throw InputError("{}: '{}' is a list of {}, so '{}' must be an index from 0", place, parent.key(),
                       parent.children().size(), name);
    }
    return parent.children()[*index];
  }
  if (parent.kind() != Value::Kind::Map) throw InputError("{}: '{}' holds no keys", place, parent.key());
  if (Value* found = parent.find(name)) return *found;
  if (may_be_new) return parent.set(name, {});
  std::vector<std::string> keys;
  for (const Value& sibling : parent.as_map()) keys.push_back(sibling.key());
  throw InputError("{}: the config has no '{}' there.{}", place, name, suggest(name, keys));
}

/// PaddleSeg's --opts are Python literals, in which 0.75,1.0 and (512, 512) are tuples.
std::string with_tuple_as_list(const std::string& text) {
  std::string_view items = trim(text);
  if (items.find(',') == std::string::npos) return text;
  if (items.starts_with('(') && items.ends_with(')')) items = trim(items.substr(1, items.size() - 2));
  if (items.ends_with(',')) items.remove_suffix(1);
  const auto is_literal = [](const std::string& item) {
    const std::string_view word = trim(item);
    const bool is_quoted = word.size() > 1 && (word[0] == '\'' || word[0] == '"') && word.back() == word[0];
    return is_quoted || parse_number(word) || word == "True" || word == "False" || word == "None";
  };
  return std::ranges::all_of(split(items, ","), is_literal) ? fmt::format("[{}]", items) : text;
}

void apply(Value& root, const Override& change, const std::string& folder) {
  const size_t equals = change.assignment.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw InputError("{}: expected key=value, found '{}'", change.flag, change.assignment);
  }
  const std::string key = change.assignment.substr(0, equals);
  const std::string place = change.flag == "--opts" ? "--opts " + key : change.flag;
  Value value =
      parse_yaml(with_tuple_as_list(change.assignment.substr(equals + 1)), {place, folder}, LineNumbers::Hidden);
  read_none_as_null(value);

  const std::vector<std::string> names = split(key, ".");
  Value* target = &root;
  for (size_t i = 0; i < names.size(); ++i) target = &descend(*target, names[i], i + 1 == names.size(), place);
  // --teacher replaces the method, but not its images.
  if (change.flag == "--teacher" && value["unlabeled_dataset"].is_null() && !(*target)["unlabeled_dataset"].is_null())
    value.set("unlabeled_dataset", (*target)["unlabeled_dataset"]);
  target->replace(std::move(value));
}

/// test_config says that classes overlap, or a transform that needs it does. The data sets must know too.
void spread_multilabel(Value& root) {
  Value& test = *root.find("test_config");
  if (test.kind() != Value::Kind::Map) return;
  for (const char* key : {"train_dataset", "val_dataset"}) {
    if (!test["use_multilabel"].is_null()) break;
    if (!root[key]["use_multilabel"].is_null()) test.set("use_multilabel", root[key]["use_multilabel"]);
    if (adds_background_class(root[key]["transforms"])) test.set("use_multilabel", Value::boolean(true));
  }
  const Value overlapping = test["use_multilabel"];
  for (const char* key : {"train_dataset", "val_dataset"}) {
    if (!overlapping.is_null() && root[key].kind() == Value::Kind::Map)
      root.find(key)->set("use_multilabel", overlapping);
  }
}

/// By one letter that is added, left out, replaced or swapped with the next, in any letter case.
bool is_misspelling(std::string typed, std::string_view known) {
  typed = lower_case(typed);
  const size_t same = std::ranges::mismatch(typed, known).in1 - typed.begin();
  const auto rest = [&](std::string_view text, size_t skipped) {
    return text.substr(std::min(same + skipped, text.size()));
  };
  if (rest(typed, 1) == rest(known, 1) || rest(typed, 1) == rest(known, 0) || rest(typed, 0) == rest(known, 1))
    return true;
  if (same + 1 < typed.size()) std::swap(typed[same], typed[same + 1]);
  return typed == known;
}

/// Other keys may hold YAML's anchors, or be for other programs.
void check_keys(const Value& root) {
  std::vector<std::string> known;
  for (const Option& option : Config::declared_keys()) known.push_back(option.name());
  for (const Value& value : root.as_map()) {
    if (std::ranges::find(known, value.key()) != known.end()) continue;
    for (const std::string& key : known) {
      if (is_misspelling(value.key(), key)) value.fail("there is no such key. Did you mean '{}'?", key);
    }
    log_warning("{}", value.locate("dyseg does not use this key." + suggest(value.key(), known)));
  }
}

void load_plugins(const Value& plugins) {
  if (plugins.is_null()) return;
  for (const Value& name : one_or_many(plugins)) {
    const fs::path beside_config = fs::path(name.origin().folder) / name.as_text();
    try {
      load_plugin(!fs::exists(name.as_text()) && fs::exists(beside_config) ? beside_config.string() : name.as_text());
    } catch (const InputError& error) {
      name.fail("{}", error.what());
    }
  }
}

}  // namespace

Config::Config(const std::string& path, const std::vector<Override>& overrides) {
  int files_read = 0;
  root_ = load_with_bases(path, {}, files_read);
  remove_markers(root_);
  modernize_learning_rate(root_);
  if (root_["test_config"].is_null()) root_.set("test_config", Value::map());
  for (const Override& change : overrides) apply(root_, change, fs::path(path).parent_path());
  spread_multilabel(root_);
  check_keys(root_);
  load_plugins(root_["plugins"]);
}

std::vector<Option> Config::declared_keys() {
  using enum Option::Type;
  return {
      Option("iters", Integer, "steps of training"),
      Option("batch_size", Integer, "images per step and process"),
      Option("accumulate_steps", Integer, "batches whose mean gradient makes one step; by default 1").optional(),
      Option("use_ema", Boolean, "also keep, evaluate and save a moving average of the weights").optional(),
      Option("freeze", Any,
             "a part of the model to leave as it is, a list of them, or {parts, iters} for the first iterations alone")
          .optional(),
      Option("do_eval", Boolean, "as --do_eval").optional(),
      Option("save_interval", Integer, "as --save_interval, which wins").optional(),
      Option("folds", Any, "a list of {train_path, val_path}; each is trained in a folder of its own").optional(),
      Option("model", Any, "a model"),
      Option("train_dataset", Any, "a dataset"),
      Option("val_dataset", Any, "a dataset, for `eval` and --do_eval").optional(),
      Option("loss", Any, "`types`, a loss for each of the model's outputs or one for all, and `coef`, their weights"),
      Option("optimizer", Any, "an optimizer"),
      Option("lr_scheduler", Any, "an lr_scheduler"),
      Option("test_config", Any, "how `eval` and `infer` run the model").optional(),
      Option("semi_supervised", Any, "a method that also learns from unlabelled images, or from a teacher").optional(),
      Option("plugins", Any,
             "libraries or Python files to load, from the working directory or else the config's folder")
          .optional()};
}

const Value& Config::require(std::string_view key) const {
  if (root_[key].is_null()) root_.fail("the config needs '{}'", key);
  return root_[key];
}

void Config::set_teacher_file(const std::string& file) {
  Value located = Value::text(file);
  located.set_origin(teacher().origin());
  root_.find("semi_supervised")->set("teacher", located);
}

int64_t Config::count(std::string_view key) const {
  return Option(std::string(key), Option::Type::Integer, "").within(1, INT32_MAX).resolve(require(key)).as_integer();
}

int64_t Config::accumulated_batches() const {
  return root_["accumulate_steps"].is_null() ? 1 : count("accumulate_steps");
}

int64_t Config::images_per_step() const {
  return accumulated_batches() * (root_["batch_size"].is_null() ? 1 : count("batch_size"));
}

}  // namespace dyseg
