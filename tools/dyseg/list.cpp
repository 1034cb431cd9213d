#include <dyseg/framework/registry.h>
#include <dyseg/framework/text.h>

#include "command_line.h"

namespace dyseg::cli {
namespace {

class List : public Command {
 public:
  About about() const override {
    return {"list", "", "Show the components that a config can name, with their options", "dyseg list transform"};
  }

  std::vector<Flag> flags() override { return {{"what", &filter_, "A kind, such as loss, or a name, such as PSPNet"}}; }

  void run() override {
    std::vector<std::string> known;
    bool shown = false;
    for (const Component* component : registered_components()) {
      known.insert(known.end(), {component->kind, component->name});
      if (!filter_.empty() && filter_ != component->kind && filter_ != component->name) continue;
      fmt::print("{}{} ({}): {}\n", shown ? "\n" : "", component->name, component->kind, component->summary);
      for (const Option& option : component->options) fmt::print("  {}\n", option.describe());
      shown = true;
    }
    if (!shown) throw InputError("there is no kind or component '{}'.{}", filter_, suggest(filter_, known));
  }

 private:
  std::string filter_;
};

}  // namespace

std::unique_ptr<Command> make_list_command() { return std::make_unique<List>(); }

}  // namespace dyseg::cli
