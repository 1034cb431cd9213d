#pragma once

#include <functional>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace dyseg {

/// Of a job's ranks only the first logs, but for an OwnWarning: one about work that this rank alone does.
enum class LogLevel { Info, Warning, OwnWarning };

void log_line(LogLevel level, const std::string& text);

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::Info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::Warning, fmt::format(format, std::forward<Args>(args)...));
}

/// Without one, warnings go to standard error.
void set_log_sink(std::function<void(bool is_warning, const std::string& text)> sink);
/// For every rank but the first.
void log_only_own_warnings();

}  // namespace dyseg
