#pragma once

#include <utility>

namespace dyseg {

/// Runs `action`, which must not throw, when the scope ends in any way.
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

}  // namespace dyseg
