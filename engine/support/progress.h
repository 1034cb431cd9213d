#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include <dyseg/engine/jobs.h>

namespace dyseg {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// HH:MM:SS; the hours may pass 24.
std::string format_duration(double seconds);

/// Of this thread, or null.
const JobOptions*& running_job();
/// Whether this thread's job has been asked to stop.
bool is_cancelled();
void throw_if_cancelled();

/// Tells this thread's job, if there is one, how far a task is.
class Progress {
 public:
  Progress(std::string task, int64_t total, int64_t already_done = 0);

  void report(int64_t done) const;
  /// The same, and stops the job here if it has been cancelled.
  void update(int64_t done) const;

 private:
  std::string task_;
  int64_t total_;
};

}  // namespace dyseg
