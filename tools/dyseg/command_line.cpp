#include "command_line.h"

#include <algorithm>

#include <CLI/CLI.hpp>

#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg::cli {
namespace {

void declare(CLI::App& app, const Flag& flag) {
  CLI::Option* option = std::visit(
      [&]<class T>(T* target) {
        if constexpr (std::is_same_v<T, bool>) {
          if (flag.takes_truth)
            return app.add_option(flag.name, *target, flag.help)->expected(0, 1)->default_str("true");
          return app.add_flag(flag.name, *target, flag.help);
        } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, int64_t>) {
          return app.add_option(flag.name, *target, flag.help)->capture_default_str();
        } else {
          return app.add_option(flag.name, *target, flag.help);
        }
      },
      flag.target);
  option->required(flag.required);
  if (flag.count > 0) option->expected(flag.count);
  if (flag.one_at_a_time) option->allow_extra_args(false);
  if (flag.least) option->check(CLI::Range(*flag.least, int64_t{INT32_MAX}).description(""));
}

/// In reverse, as CLI11 takes them, and with `-` in flag names turned into `_`.
std::vector<std::string> normalized_arguments(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  for (std::string& argument : arguments) {
    if (!argument.starts_with("--")) continue;
    std::replace(argument.begin() + 2, std::find(argument.begin(), argument.end(), '='), '-', '_');
  }
  std::reverse(arguments.begin(), arguments.end());
  return arguments;
}

std::string suggestion_for(const std::string& argument, const CLI::App& app) {
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
  for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  return suggest(argument.substr(0, argument.find('=')), known);
}

/// Not as CLI11's footer, which its newer releases wrap, so that the command could not be pasted.
std::string help_with_example(const CLI::App& app, const Command* command) {
  return fmt::format("{}\n\nExample:\n  {}\n", trim(app.help()),
                     command != nullptr ? command->about().example : "dyseg train --config configs/demo.yml --do_eval");
}

[[noreturn]] void refuse(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App& context = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  const std::string help = &context == &app ? "dyseg --help" : fmt::format("dyseg {} --help", context.get_name());
  const auto unknown = context.remaining();
  for (const CLI::Option* option : context.get_options()) {
    if (option->get_items_expected_max() == 1 && option->count() > 1)
      throw InputError("{} is given {} times, but takes one value. Keep the one that you mean.", option->get_name(),
                       option->count());
  }
  if (unknown.empty()) throw InputError("{}. See {}.", error.what(), help);
  throw InputError("'{}' is not expected here.{} See {}.", unknown.front(), suggestion_for(unknown.front(), context),
                   help);
}

}  // namespace

Command* parse_command_line(int argc, char** argv, const std::vector<std::unique_ptr<Command>>& commands,
                            const std::string& version) {
  CLI::App app("Trains, evaluates and runs semantic segmentation models.", "dyseg");
  app.set_version_flag("--version", version);
  app.require_subcommand(0, 1);
  for (const auto& command : commands) {
    const Command::About about = command->about();
    CLI::App& own = *app.add_subcommand(about.name, about.summary);
    if (!about.alias.empty()) own.alias(about.alias);
    for (const Flag& flag : command->flags()) declare(own, flag);
  }
  const auto chosen = [&]() -> Command* {
    for (const auto& command : commands) {
      if (app.got_subcommand(command->about().name)) return command.get();
    }
    return nullptr;
  };
  try {
    app.parse(normalized_arguments(argc, argv));
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", help_with_example(app, chosen()));
    return nullptr;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    refuse(app, error);
  }
  if (chosen() == nullptr) throw InputError("name a command.\n\n{}", help_with_example(app, nullptr));
  return chosen();
}

}  // namespace dyseg::cli
