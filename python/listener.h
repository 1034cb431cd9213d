#pragma once

#include <exception>
#include <functional>

#include <nanobind/nanobind.h>

#include <dyseg/engine/jobs.h>

namespace dyseg::python {

/// Hands one call's log and progress to Python. Whatever Python raises meanwhile, a KeyboardInterrupt too, cancels the
/// call, and is raised when that has stopped in good order. The package lets one call run at a time.
class Listener {
 public:
  /// Runs `work` without the GIL. `observer` has message(is_warning, text) and progress(task, done, total).
  static void run(nanobind::handle observer, const std::function<void()>& work);

  static void on_message(bool is_warning, const std::string& text);
  static void on_progress(const JobProgress& progress);
  static bool is_cancelled();
  /// Needs the GIL.
  static void cancel_for(const std::exception_ptr& raised);

 private:
  static void notify(const std::function<void(nanobind::handle)>& call);

  // All are guarded by the GIL.
  static inline Listener* current = nullptr;
  nanobind::handle observer_;
  std::exception_ptr raised_;
};

/// Bytes that are not UTF-8, as a path may hold, become escapes.
nanobind::object text_of(std::string_view text);

}  // namespace dyseg::python
