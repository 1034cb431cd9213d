// The program's commands and flags. Only command_line.cpp includes CLI11, which is slow to compile.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace dyseg::cli {

/// A flag is spelt as in PaddleSeg; `-` works wherever `_` does. A name without dashes takes the bare arguments.
struct Flag {
  using Target = std::variant<bool*, std::string*, int64_t*, std::optional<int64_t>*, std::optional<double>*,
                              std::vector<std::string>*, std::vector<int64_t>*, std::vector<double>*>;

  std::string name;  ///< Aliases follow after commas.
  Target target;
  std::string help;
  std::optional<int64_t> least = {};
  bool required = false;
  int count = 0;               ///< Of a list's values; 0 for any.
  bool one_at_a_time = false;  ///< A list that takes one value each time the flag is given.
  bool takes_truth = false;    ///< A switch that true or false may follow.
};

class Command {
 public:
  struct About {
    std::string name, alias, summary, example;
  };

  virtual ~Command() = default;
  virtual About about() const = 0;
  virtual std::vector<Flag> flags() = 0;
  virtual void run() = 0;
};

/// The command that the arguments choose, with its flags filled in; null after --help or --version.
/// Throws InputError for bad usage.
Command* parse_command_line(int argc, char** argv, const std::vector<std::unique_ptr<Command>>& commands,
                            const std::string& version);

/// All of the `dyseg` command. Returns its exit status.
int run_program(int argc, char** argv);

std::unique_ptr<Command> make_train_command();
std::unique_ptr<Command> make_eval_command();
std::unique_ptr<Command> make_infer_command();
std::unique_ptr<Command> make_export_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_import_command();
std::unique_ptr<Command> make_init_command();
std::unique_ptr<Command> make_selfcheck_command();
std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_list_command();
std::unique_ptr<Command> make_demo_command();

}  // namespace dyseg::cli
