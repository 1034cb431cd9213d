#include <algorithm>
#include <map>

#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

std::map<std::pair<std::string, std::string>, Component>& components() {
  static std::map<std::pair<std::string, std::string>, Component> by_kind_and_name;
  return by_kind_and_name;
}

std::vector<std::string>* name_clashes = nullptr;

std::vector<std::string> names_of(std::string_view kind) {
  std::vector<std::string> names;
  for (const auto& [key, component] : components()) {
    if (component.kind == kind) names.push_back(component.name);
  }
  return names;
}

}  // namespace

bool Component::declares(std::string_view option) const {
  return std::any_of(options.begin(), options.end(), [&](const Option& own) { return own.name() == option; });
}

void register_component(Component component) {
  const auto key = std::pair(component.kind, component.name);
  if (!components().contains(key) || components()[key].is_replaceable) {
    components()[key] = std::move(component);
    return;
  }
  const std::string clash = fmt::format("a {} named '{}' is registered twice", key.first, key.second);
  if (name_clashes == nullptr) throw Error(clash);
  name_clashes->push_back(clash);
}

void detail::collect_name_clashes(std::vector<std::string>* clashes) { name_clashes = clashes; }

std::vector<const Component*> registered_components() {
  std::vector<const Component*> all;
  for (const auto& [key, component] : components()) all.push_back(&component);
  return all;
}

const Component& find_component(std::string_view kind, const Value& config) {
  const Value& type = config["type"];
  if (type.is_null()) config.fail("expected a mapping whose 'type' names a {}: {}", kind, join(names_of(kind)));
  const auto found = components().find({std::string(kind), type.as_text()});
  if (found == components().end()) {
    const auto names = names_of(kind);
    const std::string suggestion = suggest(type.as_text(), names);
    type.fail("there is no {} '{}'.{} Known: {}.{}", kind, type.as_text(), suggestion, join(names),
              suggestion.empty() ? " If a plugin has it, name that with --plugin." : "");
  }
  return found->second;
}

Options resolve_options(const Component& component, Value config, const Value& implied) {
  for (const Value& value : implied.as_map()) {
    if (component.declares(value.key()) && config[value.key()].is_null()) config.set(value.key(), value);
  }
  return {component.name, component.options, config};
}

}  // namespace dyseg
