#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <sys/auxv.h>
#include <unistd.h>

#include <dyseg/framework/error.h>
#include <dyseg/framework/plugin.h>
#include <dyseg/framework/ranks/ranks.h>

#include "command_line.h"

namespace {

/// Preloaded profilers, such as Valgrind and heaptrack, would lose the process.
bool rules_out_restart(std::string_view variable) {
  return variable.starts_with("GOMP_SPINCOUNT=") || variable.starts_with("OMP_WAIT_POLICY=") ||
         (variable.starts_with("LD_PRELOAD=") && !variable.ends_with('='));
}

/// An idle OpenMP thread spins for milliseconds, on a core that a working thread may need. Only a variable shortens
/// that, and libgomp reads it while it loads. So before any library starts, the program starts again with it set.
void restart_with_short_spins(int /*count*/, char** arguments, char** environment) {
  if (getauxval(AT_BASE) == 0) return;  // The user ran the loader by hand, with flags that a restart would lose.
  char** end = environment;
  for (; *end != nullptr; ++end) {
    if (rules_out_restart(*end)) return;
  }
  // Fewer spins slow a job that has the cores to itself, and more one that shares them.
  static char setting[] = "GOMP_SPINCOUNT=3000";
  std::vector<char*> variables(environment, end);
  variables.insert(variables.end(), {setting, nullptr});
  // If that fails, this process goes on as it is.
  execve(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), arguments, variables.data());  // NOLINT(*-int-to-ptr)
}

[[gnu::used, gnu::section(".preinit_array")]] const auto kBeforeLibraries = &restart_with_short_spins;

/// The Python package has this program too, with an interpreter around it. Its own command says which Python that is.
[[noreturn]] void restart_in_python(const std::string& plugin, std::span<char*> arguments) {
  if (dyseg::rank_count() > 1) throw dyseg::InputError("with several ranks, name {} by --plugin too", plugin);
  const char* const chosen = std::getenv("DYSEG_PYTHON");
  std::string python = chosen == nullptr ? "python3" : chosen;
  std::string flag = "-c";
  std::string script = R"(import sys
del sys.path[0]
try:
    from dyseg._plugins import run_program
except ImportError as error:
    print(f"dyseg: error: a plugin in Python needs dyseg's package in {sys.executable} ({error}).",
          "Install it there, or set DYSEG_PYTHON to a Python that has it.", file=sys.stderr)
    sys.exit(2)
run_program()
)";
  std::vector<char*> command{python.data(), flag.data(), script.data()};
  command.insert(command.end(), arguments.begin() + 1, arguments.end());
  command.push_back(nullptr);
  std::fflush(nullptr);
  execvp(command[0], command.data());
  throw dyseg::InputError("{} needs Python, but {} did not start: {}. Set DYSEG_PYTHON.", plugin, python,
                          std::strerror(errno));
}

}  // namespace

int main(int argc, char** argv) {
  dyseg::set_script_loader([=](const std::string& plugin) { restart_in_python(plugin, {argv, argv + argc}); });
  return dyseg::cli::run_program(argc, argv);
}
