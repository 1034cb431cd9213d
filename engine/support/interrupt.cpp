#include <atomic>

#include <dyseg/engine/support/interrupt.h>

namespace dyseg {
namespace {

std::atomic<bool> requested = false;

void request_stop(int /*signal*/) {
  requested = true;
  std::signal(SIGPIPE, SIG_IGN);  // The same signal may have ended a `tee` that reads the log.
}

}  // namespace

InterruptScope::InterruptScope() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGPIPE}) {
    struct sigaction& outer = outer_[signal];
    sigaction(signal, nullptr, &outer);
    const bool under_nohup = signal == SIGHUP && outer.sa_handler == SIG_IGN;
    if (under_nohup || signal == SIGPIPE) continue;
    struct sigaction action {};
    action.sa_handler = request_stop;
    action.sa_flags = static_cast<int>(signal == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
    sigaction(signal, &action, nullptr);
  }
}

InterruptScope::~InterruptScope() {
  // After a stop, the closed pipe is still to be written to, by the message that says so.
  if (requested.exchange(false)) outer_.erase(SIGPIPE);
  for (const auto& [signal, outer] : outer_) sigaction(signal, &outer, nullptr);
}

bool interrupted() { return requested; }

}  // namespace dyseg
