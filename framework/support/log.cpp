#include <cstdio>
#include <mutex>

#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

std::mutex mutex;
std::function<void(bool, const std::string&)> current_sink;
bool logs_for_job = true;

}  // namespace

void log_line(LogLevel level, const std::string& text) {
  if (!logs_for_job && level != LogLevel::OwnWarning) return;
  const std::lock_guard lock(mutex);
  if (current_sink) return current_sink(level != LogLevel::Info, text);
  if (level != LogLevel::Info) std::fprintf(stderr, "dyseg: warning: %s\n", text.c_str());
}

void set_log_sink(std::function<void(bool, const std::string&)> sink) {
  const std::lock_guard lock(mutex);
  current_sink = std::move(sink);
}

void log_only_own_warnings() { logs_for_job = false; }

}  // namespace dyseg
