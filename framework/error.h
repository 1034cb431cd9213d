#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

#include <dyseg/framework/scopes.h>

namespace dyseg {

/// Any failure that dyseg reports. The program exits with status 1.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : std::runtime_error(message) {}
  template <class First, class... Rest>
  Error(fmt::format_string<First, Rest...> format, First&& first, Rest&&... rest)
      : Error(fmt::format(format, std::forward<First>(first), std::forward<Rest>(rest)...)) {}
};

/// Bad usage, config, data or weights: something the user can correct. The program exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// What this thread is running. Messages start with it, so that they name the op and the layer.
struct Context {
  const char* op = nullptr;
  std::string layer;

  static Context& current();
  /// "conv2d (head.conv)", "conv2d" or "".
  std::string describe() const;
};

/// Replaces the thread's context for a scope.
class ContextScope : ScopedValue<Context> {
 public:
  explicit ContextScope(Context context) : ScopedValue(Context::current(), std::move(context)) {}
};

/// Throws Error with the thread's context in front of the message.
[[noreturn]] void fail_in_context(const std::string& message);

}  // namespace dyseg

/// The message's arguments are evaluated only on failure.
#define DYSEG_CHECK(condition, ...) \
  ((condition) ? static_cast<void>(0) : ::dyseg::fail_in_context(::fmt::format(__VA_ARGS__)))
