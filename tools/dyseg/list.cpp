#include <algorithm>

#include <dyseg/engine/config/config.h>
#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/jobs/benchmark.h>
#include <dyseg/engine/train/trainee.h>
#include <dyseg/framework/plugin.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/text.h>

#include "shared_flags.h"

namespace dyseg::cli {
namespace {

std::string line_of(const Option& option) {
  return fmt::format("- `{}`{}\n", option.name(), option.describe().substr(option.name().size()));
}

void print_markdown(const std::vector<Option>& options) {
  if (!options.empty()) fmt::print("\n");
  for (const Option& option : options) fmt::print("{}", line_of(option));
}

/// One that has the options of an earlier one, or nearly, gets only what differs. Returns whether it got all.
bool print_options(const Component& component, const std::vector<const Component*>& earlier) {
  constexpr int64_t kWorthReferring = 3;
  const auto has = [](const Component& owner, const Option& wanted) {
    return std::ranges::any_of(owner.options, [&](const Option& own) { return line_of(own) == line_of(wanted); });
  };
  const Component* nearest = nullptr;
  std::vector<Option> rest = component.options;
  for (const Component* other : earlier) {
    const auto is_kept = [&](const Option& theirs) {
      return std::ranges::find(component.options, theirs.name(), &Option::name) != component.options.end();
    };
    std::vector<Option> differing = component.options;
    const auto shared =
        static_cast<int64_t>(std::erase_if(differing, [&](const Option& own) { return has(*other, own); }));
    if (shared < kWorthReferring || differing.size() >= rest.size() || !std::ranges::all_of(other->options, is_kept))
      continue;
    nearest = other;
    rest = differing;
  }
  if (nearest != nullptr)
    fmt::print("\nIt has the options of `{}`{}\n", nearest->name,
               rest.empty() ? "." : ", with these changed or added:");
  print_markdown(rest);
  return nearest == nullptr;
}

void print_reference_page() {
  fmt::print(
      "# Config reference\n\n"
      "`dyseg list --markdown` writes this page from what the components declare. A mapping names its component by "
      "`type`.\n[How a config is built](configs.md) explains `_base_` and `--opts`.\n\n## Top-level keys\n");
  print_markdown(Config::declared_keys());
  fmt::print("\n## test_config\n");
  print_markdown(InferenceOptions::declared());
  std::string kind;
  std::vector<const Component*> printed_whole;
  for (const Component* component : registered_components()) {
    if (std::exchange(kind, component->kind) != component->kind) {
      fmt::print("\n## {}\n", kind);
      printed_whole.clear();
      if (kind == Optimizer::kKind) print_markdown(OptimizerGroups::declared());
    }
    fmt::print("\n### {}\n\n{}\n", component->name, component->summary);
    if (print_options(*component, printed_whole)) printed_whole.push_back(component);
  }
}

class List : public Command {
 public:
  About about() const override {
    return {"list", "", "Show the components that a config can name, with their options", "dyseg list transform"};
  }

  std::vector<Flag> flags() override {
    return {{"what", &filter_, "A kind, such as loss; a name, such as PSPNet; or models, to compare them"},
            {"--markdown", &markdown_, "Print the whole config reference instead"},
            plugin_flag(plugins_)};
  }

  void run() override {
    for (const std::string& path : plugins_) load_plugin(path);
    if (markdown_) return print_reference_page();
    if (filter_ == "models") return fmt::print("{}", model_guide());
    std::vector<std::string> known{"models"};
    bool shown = false;
    for (const Component* component : registered_components()) {
      known.insert(known.end(), {component->kind, component->name});
      if (!filter_.empty() && filter_ != component->kind && filter_ != component->name) continue;
      fmt::print("{}{} ({}): {}\n", shown ? "\n" : "", component->name, component->kind, component->summary);
      for (const Option& option : component->options) fmt::print("  {}\n", option.describe());
      for (const Option& option :
           component->kind == Optimizer::kKind ? OptimizerGroups::declared() : std::vector<Option>())
        fmt::print("  {}\n", option.describe());
      shown = true;
    }
    if (!shown) throw InputError("there is no kind or component '{}'.{}", filter_, suggest(filter_, known));
  }

 private:
  std::vector<std::string> plugins_;
  std::string filter_;
  bool markdown_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list_command() { return std::make_unique<List>(); }

}  // namespace dyseg::cli
