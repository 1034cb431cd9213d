#pragma once

#include <chrono>
#include <functional>

#include <dyseg/framework/device.h>
#include <dyseg/framework/error.h>

namespace dyseg {

enum class Phase { Forward, Backward, Update };

/// Within its scope, times this thread's ops, backward functions and optimiser updates. It waits for the device around
/// each, so a GPU runs slower than it would otherwise.
class Profiler {
 public:
  using Callback = std::function<void(const Context& where, Phase phase, double seconds)>;

  Profiler(Device device, Callback callback);
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

 private:
  friend class TimedWork;

  Device device_;
  Callback callback_;
  Profiler* outer_;
};

/// Reports its own lifetime to the thread's profiler, if there is one. Work inside other work counts with the outer.
class TimedWork {
 public:
  explicit TimedWork(Phase phase);
  ~TimedWork();
  TimedWork(const TimedWork&) = delete;
  TimedWork& operator=(const TimedWork&) = delete;

 private:
  Profiler* profiler_;
  Phase phase_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace dyseg
