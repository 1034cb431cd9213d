#pragma once

#include <csignal>

#include <dyseg/framework/error.h>

namespace dyseg {

/// Within its scope, Ctrl-C and SIGTERM ask for a stop instead of ending the process. A second Ctrl-C ends it.
class InterruptScope {
 public:
  InterruptScope();
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  struct sigaction outer_interrupt_ {
  }, outer_terminate_{};
};

bool interrupted();

inline void throw_if_interrupted() {
  if (interrupted()) throw Error("interrupted");
}

}  // namespace dyseg
