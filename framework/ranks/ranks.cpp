#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>

#include <dyseg/framework/error.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/ranks/transport.h>
#include <dyseg/framework/scopes.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/on_demand.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

Transport* joined = nullptr;
Transport::Place place;
double timeout = 1800;

/// `srun --pty bash` gives one shell, with the variables of all the step's tasks. A further srun in it hands them on,
/// but its tasks have no terminal.
bool is_in_slurms_shell() {
  const char* task = std::getenv("SLURM_PROCID");
  if (std::getenv("SLURM_PTY_PORT") == nullptr || (task != nullptr && parse_integer(task) != 0)) return false;
  return std::ifstream("/dev/tty").is_open() ||
         (std::getenv("PMIX_RANK") == nullptr && std::getenv("PMI_SIZE") == nullptr);
}

/// As the launcher states it. Inside a Slurm allocation, only srun sets the step's count.
int64_t launched_processes() {
  if (const char* count = std::getenv("OMPI_COMM_WORLD_SIZE")) return parse_integer(count).value_or(1);
  for (const char* name : {"PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(name)) return is_in_slurms_shell() ? 1 : parse_integer(count).value_or(1);
  }
  return 1;
}

decltype(&dyseg_start_mpi) load_mpi() {
  try {
    return DYSEG_PART_FUNCTION("mpi", dyseg_start_mpi);
  } catch (const Error& error) {
    throw Error("a launcher started several processes, but {}. Install Open MPI, and build with libopenmpi-dev.",
                error.what());
  }
}

/// As a sum to which the others add zeros.
std::string from_rank(int source, const std::string& text) {
  if (rank_count() == 1) return text;
  std::string received(sum_over_ranks({rank() == source ? std::ssize(text) : 0})[0], 0);
  std::vector<int64_t> words(received.size() / sizeof(int64_t) + 1);
  if (rank() == source) std::memcpy(words.data(), text.data(), text.size());
  std::memcpy(received.data(), sum_over_ranks(words).data(), received.size());
  return received;
}

}  // namespace

void join_ranks(double timeout_seconds) {
  timeout = timeout_seconds;
  const int64_t launched = launched_processes();
  if (joined != nullptr || launched < 2) return;
  // Open MPI may end the process there. Only some builds of it can do without PMIx.
  if (std::getenv("SLURM_STEP_NUM_TASKS") != nullptr && std::getenv("PMIX_RANK") == nullptr)
    log_warning("Slurm started this task without PMIx. If MPI fails to start, use srun --mpi=pmix.");
  joined = load_mpi()(timeout_seconds);
  place = joined->place();
  if (place.rank != 0) log_only_own_warnings();
  if (place.count != launched) {
    throw Error("the launcher started {} processes, but MPI joined {}. Use Open MPI's mpirun, or srun --mpi=pmix.",
                launched, place.count);
  }
}

double rank_timeout_seconds() { return timeout; }

void leave_ranks() {
  if (joined != nullptr) std::exchange(joined, nullptr)->leave();
}

void abort_ranks(int exit_status) {
  if (joined != nullptr) joined->abort(exit_status);
}

Transport& transport() {
  DYSEG_CHECK(joined != nullptr, "this process has joined no others");
  return *joined;
}

int rank() { return place.rank; }
int rank_count() { return place.count; }
int local_rank() { return place.local_rank; }
int local_rank_count() { return place.local_count; }

std::vector<int64_t> sum_over_ranks(std::vector<int64_t> values) {
  if (rank_count() > 1) transport().sum(values.data(), std::ssize(values));
  return values;
}

std::string from_first_rank(const std::string& text) { return from_rank(0, text); }

std::vector<std::string> from_all_ranks(const std::string& text) {
  std::vector<std::string> texts(rank_count());
  for (int source = 0; source < rank_count(); ++source) texts[source] = from_rank(source, text);
  return texts;
}

std::vector<std::string> from_local_ranks(const std::string& text) {
  const std::string machine = fmt::format("{} ", place.machine);
  std::vector<std::string> texts;
  for (const std::string& each : from_all_ranks(machine + text)) {
    if (each.starts_with(machine)) texts.push_back(each.substr(machine.size()));
  }
  return texts;
}

}  // namespace dyseg
