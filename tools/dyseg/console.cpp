#include "console.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <dyseg/engine/support/progress.h>
#include <dyseg/framework/ranks/ranks.h>

namespace dyseg::cli {
namespace {

bool writes_to_terminal() {
  // mpirun gives its ranks a pseudo-terminal even when its own output goes to a file.
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr) return false;
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// The status stays on the terminal's last line, below the log.
class Console {
 public:
  Console() { logger_.set_pattern("%Y-%m-%d %H:%M:%S %v"); }

  void log(const char* level, const std::string& text) {
    const std::lock_guard lock(mutex_);
    erase_status();
    logger_.info("[{}]\t{}", level, text);
    draw_status();
  }

  void set_status(const std::string& text) {
    const std::lock_guard lock(mutex_);
    erase_status();
    status_ = text;
    draw_status();
  }

 private:
  void erase_status() const {
    if (!status_.empty()) std::fputs("\r\x1b[K", stdout);
  }
  void draw_status() const {
    std::fputs(status_.c_str(), stdout);
    std::fflush(stdout);
  }

  std::mutex mutex_;
  spdlog::logger logger_{"dyseg", std::make_shared<spdlog::sinks::stdout_sink_st>()};
  std::string status_;
};

Console& console() {
  static Console instance;
  return instance;
}

struct Task {
  int64_t first, latest;
  Stopwatch clock = {};
  double last_shown = 0;
};

}  // namespace

void show_message(bool is_warning, const std::string& text) { console().log(is_warning ? "WARNING" : "INFO", text); }

void erase_progress() { console().set_status(""); }

void show_progress(const JobProgress& progress) {
  static const bool on_terminal = writes_to_terminal();
  static std::map<std::string, Task> tasks;
  const auto [name, done, total] = progress;
  if (rank() != 0 || (!on_terminal && name == "train")) return;
  if (done >= total) {
    tasks.erase(std::string(name));
    return erase_progress();
  }
  Task& task = tasks.try_emplace(std::string(name), Task{done, done}).first->second;
  if (std::exchange(task.latest, done) > done) task = {done, done};  // It has started again.
  const double now = task.clock.seconds();
  if (now - task.last_shown < (on_terminal ? 0.1 : 10.0) || done == task.first) return;
  task.last_shown = now;
  const double remaining = now * static_cast<double>(total - done) / static_cast<double>(done - task.first);
  const std::string count = fmt::format("{}/{} | ETA {}", done, total, format_duration(remaining));
  if (!on_terminal) return show_message(false, fmt::format("{}: {}", name, count));
  constexpr int64_t kCells = 30;
  const std::string line = fmt::format("{} [{:-<{}}] {}", name, std::string(done * kCells / total, '#'), kCells, count);
  console().set_status(line.substr(0, terminal_columns() - 1));  // A line that wraps cannot be erased.
}

}  // namespace dyseg::cli
