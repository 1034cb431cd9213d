#include <atomic>

#include <dyseg/engine/interrupt.h>

namespace dyseg {
namespace {

std::atomic<bool> requested = false;

}  // namespace

InterruptScope::InterruptScope() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { requested = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, &outer_terminate_);
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, &outer_interrupt_);
}

InterruptScope::~InterruptScope() {
  sigaction(SIGTERM, &outer_terminate_, nullptr);
  sigaction(SIGINT, &outer_interrupt_, nullptr);
  requested = false;
}

bool interrupted() { return requested; }

}  // namespace dyseg
