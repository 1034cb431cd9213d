#include <algorithm>

#include <dyseg/engine/train/trainee.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/ops/optim/all_tensors.h>

namespace dyseg {
namespace {

using enum Option::Type;

std::vector<Options> read_entries(const Value& list) {
  std::vector<Options> entries;
  if (list.is_null()) return entries;
  const std::vector<Option> declared{Option("name", Text, ""), Option("lr_mult", Number, "").by_default(1).at_least(0),
                                     Option("weight_decay_mult", Number, "").optional().at_least(0)};
  for (const Value& entry : list.as_list()) entries.emplace_back("an entry of custom_cfg", declared, entry);
  return entries;
}

Value without_decay(Value rule) {
  if (find_component(Optimizer::kKind, rule).declares("weight_decay")) rule.set("weight_decay", Value::number(0));
  return rule;
}

Value with_decay_of(const Options& entry, Value rule) {
  if (!entry.has("weight_decay_mult")) return rule;
  const Component& component = find_component(Optimizer::kKind, rule);
  if (!component.declares("weight_decay")) entry["weight_decay_mult"].fail("{} has no weight_decay", component.name);
  const double decay = resolve_options(component, rule, Value::map()).number("weight_decay");
  rule.set("weight_decay", Value::number(decay * entry.number("weight_decay_mult")));
  return rule;
}

}  // namespace

std::vector<Option> OptimizerGroups::declared() {
  return {Option("custom_cfg", Any,
                 "a list of {name, lr_mult, weight_decay_mult}; a tensor takes the first entry whose name is a part of "
                 "its own")
              .optional(),
          Option("backbone_lr_mult", Number, "multiplies the backbone's rate").by_default(1).at_least(0),
          Option("grad_clip_cfg", Any,
                 "{name: ClipGradByGlobalNorm or ClipGradByNorm, clip_norm}, or {name: ClipGradByValue, max, min}")
              .optional()};
}

OptimizerGroups::OptimizerGroups(const Value& optimizer, const Module& network) {
  const NamedTensors parameters = network.parameters();
  const std::map<std::string, double> factors = network.rate_factors();
  const Module::Names undecayed = network.undecayed();
  find_component(Optimizer::kKind, optimizer);
  Value rule = optimizer;
  Value own = Value::map();
  for (const Option& option : declared()) {
    own.set(option.name(), optimizer[option.name()]);
    rule.erase(option.name());
  }
  const Options options("optimizer", declared(), own);
  const std::vector<Options> entries = read_entries(options["custom_cfg"]);

  std::vector<NamedTensors> by_entry(entries.size() + 1);  // The last has the rest.
  std::map<std::tuple<size_t, double, bool>, NamedTensors> by_group;
  for (const auto& parameter : parameters) {
    const auto matches = [&](const Options& entry) {
      return parameter.first.find(entry.text("name")) != std::string::npos;
    };
    const size_t entry = std::ranges::find_if(entries, matches) - entries.begin();
    const double rate = (entry < entries.size() ? entries[entry].number("lr_mult") : 1) *
                        (factors.at(parameter.first) *
                         (parameter.first.starts_with("backbone.") ? options.number("backbone_lr_mult") : 1));
    by_entry[entry].insert(parameter);
    by_group[{entry, rate, undecayed.contains(parameter.first)}].insert(parameter);
  }
  for (auto& [key, members] : by_group) {
    const auto [entry, rate, is_exempt] = key;
    const Value config = entry < entries.size() ? with_decay_of(entries[entry], rule) : rule;
    groups_.push_back({std::move(members), build<Optimizer>(is_exempt ? without_decay(config) : config), rate});
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    if (by_entry[i].empty())
      warnings_.push_back(entries[i]["name"].locate(
          fmt::format("no tensor that the earlier entries leave has '{}' in its name.", entries[i].text("name"))));
  }
  if (options.number("backbone_lr_mult") != 1 &&
      std::ranges::none_of(parameters, [](const auto& parameter) { return parameter.first.starts_with("backbone."); }))
    warnings_.push_back(options["backbone_lr_mult"].locate("the model has no backbone."));
  if (options.has("grad_clip_cfg")) read_clipping(options["grad_clip_cfg"], by_entry);
}

void OptimizerGroups::read_clipping(const Value& config, const std::vector<NamedTensors>& by_entry) {
  const Option name = Option("name", Text, "").one_of({"ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"});
  clipped_together_ = by_entry;
  if (!config["name"].is_null() && config["name"].as_text() == "ClipGradByValue") {
    const Options options("ClipGradByValue", {name, Option("max", Number, ""), Option("min", Number, "").optional()},
                          config);
    const float most = options.real("max");
    const float least = options.has("min") ? options.real("min") : -most;
    if (least >= most) options["max"].fail("must be above min, {}", least);
    clip_ = [=](const NamedTensors& parameters) { clamp_gradients(parameters, least, most); };
    return;
  }
  const Options options("grad_clip_cfg", {name, Option("clip_norm", Number, "").at_least(1e-30)}, config);
  clip_ = [most = options.real("clip_norm")](const NamedTensors& parameters) { limit_gradient_norm(parameters, most); };
  if (options.text("name") == "ClipGradByGlobalNorm") return;
  clipped_together_.clear();
  for (const Group& group : groups_) {
    for (const auto& parameter : group.parameters) clipped_together_.push_back({parameter});
  }
}

void OptimizerGroups::clip_gradients() const {
  for (const NamedTensors& parameters : clipped_together_) clip_(parameters);
}

}  // namespace dyseg
