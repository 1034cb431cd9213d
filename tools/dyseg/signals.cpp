#include <atomic>
#include <csignal>
#include <initializer_list>
#include <utility>

#include "console.h"

namespace dyseg::cli {
namespace {

std::atomic<bool> requested = false;

}  // namespace

void catch_stop_signals() {
  static bool is_done = false;
  if (std::exchange(is_done, true)) return;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    struct sigaction before {};
    sigaction(signal, nullptr, &before);
    if (signal == SIGHUP && before.sa_handler == SIG_IGN) continue;
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { requested = true; };
    action.sa_flags = static_cast<int>(signal == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
    sigaction(signal, &action, nullptr);
  }
}

bool stop_is_requested() { return requested; }

}  // namespace dyseg::cli
