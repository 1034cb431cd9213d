// What holds for a scope, and is undone when that ends in any way.
#pragma once

#include <utility>

namespace dyseg {

/// Runs `action`, which must not throw, at the end.
template <class Action>
class AtScopeEnd {
 public:
  explicit AtScopeEnd(Action action) : action_(std::move(action)) {}
  ~AtScopeEnd() { action_(); }  // NOLINT(bugprone-exception-escape)
  AtScopeEnd(const AtScopeEnd&) = delete;
  AtScopeEnd& operator=(const AtScopeEnd&) = delete;

 private:
  Action action_;
};

/// Gives a variable another value.
template <class T>
class ScopedValue {
 public:
  template <class Given>
  ScopedValue(T& variable, Given&& value)
      : variable_(variable), before_(std::exchange(variable, std::forward<Given>(value))) {}
  ~ScopedValue() { variable_ = std::move(before_); }
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;

 private:
  T& variable_;
  T before_;
};

/// What changes the work of one thread's ops. The scope of the same name describes each.
struct ThreadModes {
  static ThreadModes& current();

  bool no_grad = false, plain_ops = false, global_batch = false;
};

template <bool ThreadModes::*Mode>
class ModeScope : ScopedValue<bool> {
 public:
  ModeScope() : ScopedValue(ThreadModes::current().*Mode, true) {}
  static bool active() { return ThreadModes::current().*Mode; }
};

}  // namespace dyseg
