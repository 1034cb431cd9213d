#pragma once

#include <string>
#include <utility>

#include <fmt/core.h>

namespace dyseg {

/// Of a job's ranks only the first logs, but for an OwnWarning: one about work that this rank alone does.
enum class LogLevel { Info, Warning, OwnWarning };

/// Writes a line to standard output, with PaddleSeg's prefix.
void log_line(LogLevel level, const std::string& text);

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::Info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::Warning, fmt::format(format, std::forward<Args>(args)...));
}

/// Keeps `text` on the terminal's last line, below the log. An empty text removes it.
void set_status_line(const std::string& text);

}  // namespace dyseg
