#pragma once

#include <csignal>
#include <map>

#include <dyseg/framework/error.h>

namespace dyseg {

/// Within its scope, Ctrl-C, SIGTERM, SIGHUP and SIGUSR1 ask for a stop instead of ending the process. A second Ctrl-C
/// ends it. Under nohup, SIGHUP stays ignored.
class InterruptScope {
 public:
  InterruptScope();
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  std::map<int, struct sigaction> outer_;
};

bool interrupted();

inline void throw_if_interrupted() {
  if (interrupted()) throw Error("interrupted");
}

}  // namespace dyseg
