#include <csignal>
#include <cstdio>
#include <filesystem>

#include <malloc.h>
#include <opencv2/core/utility.hpp>

#include <dyseg/framework/error.h>
#include <dyseg/framework/ranks/ranks.h>

#include "command_line.h"
#include "console.h"

namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

int report(int status, const char* prefix, const char* message) {
  dyseg::cli::erase_progress();
  const std::string where = dyseg::rank_count() > 1 ? fmt::format(" on rank {}", dyseg::rank()) : "";
  std::fprintf(stderr, "dyseg: error%s: %s%s\n", where.c_str(), prefix, message);
  dyseg::abort_ranks(status);
  return status;
}

/// What the library leaves to its program.
void set_up_process() {
  // A closed pipe must not end a run, and a file size limit should be reported as the failed write that it is.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Fixed thresholds: a loader reuses its images' memory without page faults, and large buffers go back at once.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 12 << 20);
#endif
  // Samples are the unit of parallel work. A pool inside OpenCV would only compete with the model's threads.
  cv::setNumThreads(0);
  dyseg::set_message_handler(dyseg::cli::show_message);
}

void run(int argc, char** argv) {
  using namespace dyseg::cli;  // NOLINT(google-build-using-namespace)
  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make : {make_train_command, make_eval_command, make_infer_command, make_export_command,
                          make_check_command, make_import_command, make_init_command, make_selfcheck_command,
                          make_bench_command, make_list_command, make_demo_command}) {
    commands.push_back(make());
  }
  if (Command* command = parse_command_line(argc, argv, commands, DYSEG_VERSION_TEXT)) command->run();
  erase_progress();
  dyseg::leave_ranks();
}

}  // namespace

int dyseg::cli::run_program(int argc, char** argv) {
  set_up_process();
  try {
    run(argc, argv);
    return 0;
  } catch (const dyseg::InputError& error) {
    return report(kBadInput, "", error.what());
  } catch (const dyseg::Error& error) {
    return report(kFailure, "", error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return report(kFailure, "cannot use ",
                  fmt::format("{}: {}", error.path1().string(), error.code().message()).c_str());
  } catch (const std::bad_alloc&) {
    return report(kFailure, "", "the host is out of memory. Try a smaller batch or crop, or fewer workers.");
  } catch (const std::exception& error) {
    return report(kFailure, "an unexpected failure; please report it with the command and the config: ", error.what());
  }
}
