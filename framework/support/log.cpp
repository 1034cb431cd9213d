#include <cstdio>
#include <mutex>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

struct Console {
  Console() { logger.set_pattern("%Y-%m-%d %H:%M:%S %v"); }

  void erase_status() const {
    if (!status.empty()) std::fputs("\r\x1b[K", stdout);
  }
  void draw_status() const {
    std::fputs(status.c_str(), stdout);
    std::fflush(stdout);
  }

  std::mutex mutex;
  spdlog::logger logger{"dyseg", std::make_shared<spdlog::sinks::stdout_sink_st>()};
  std::string status;
};

Console& console() {
  static Console instance;
  return instance;
}

}  // namespace

void log_line(LogLevel level, const std::string& text) {
  if (rank() != 0 && level != LogLevel::OwnWarning) return;
  const std::lock_guard lock(console().mutex);
  console().erase_status();
  console().logger.info("[{}]\t{}", level == LogLevel::Info ? "INFO" : "WARNING", text);
  console().draw_status();
}

void set_status_line(const std::string& text) {
  if (rank() != 0) return;
  const std::lock_guard lock(console().mutex);
  console().erase_status();
  console().status = text;
  console().draw_status();
}

}  // namespace dyseg
