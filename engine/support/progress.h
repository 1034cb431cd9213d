#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace dyseg {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// HH:MM:SS; the hours may pass 24.
std::string format_duration(double seconds);

/// A bar on a terminal. Elsewhere, a plain line now and then.
class Progress {
 public:
  enum class Elsewhere { Lines, Silent };

  Progress(std::string label, int64_t total, Elsewhere elsewhere = Elsewhere::Lines, int64_t already_done = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(int64_t done);

 private:
  std::string label_;
  int64_t total_, already_done_;
  Elsewhere elsewhere_;
  bool on_terminal_;
  Stopwatch clock_;
  double last_shown_ = 0;
};

}  // namespace dyseg
