// An idle OpenMP thread spins for milliseconds, on a core that a working thread may need. Only a variable shortens
// that, and libgomp reads it while it loads. So before any library starts, the program starts again with it set.
#include <string_view>
#include <vector>

#include <sys/auxv.h>
#include <unistd.h>

namespace {

/// Preloaded profilers, such as Valgrind and heaptrack, would lose the process.
bool rules_out_restart(std::string_view variable) {
  return variable.starts_with("GOMP_SPINCOUNT=") || variable.starts_with("OMP_WAIT_POLICY=") ||
         (variable.starts_with("LD_PRELOAD=") && !variable.ends_with('='));
}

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

}  // namespace
