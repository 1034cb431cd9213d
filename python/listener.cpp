#include "listener.h"

#include <utility>

namespace nb = nanobind;

namespace dyseg::python {

nb::object text_of(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it.
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void Listener::run(nb::handle observer, const std::function<void()>& work) {
  Listener own;
  own.observer_ = observer;
  Listener* const outer = std::exchange(current, &own);
  std::exception_ptr failure;
  try {
    const nb::gil_scoped_release unlocked;
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  current = outer;
  if (own.raised_ || failure) std::rethrow_exception(own.raised_ ? own.raised_ : failure);
}

void Listener::notify(const std::function<void(nb::handle)>& call) {
  const nb::gil_scoped_acquire locked;
  try {
    if (current != nullptr) call(current->observer_);
  } catch (const nb::python_error&) {
    cancel_for(std::current_exception());
  }
}

void Listener::cancel_for(const std::exception_ptr& raised) {
  if (current != nullptr && !current->raised_) current->raised_ = raised;
}

void Listener::on_message(bool is_warning, const std::string& text) {
  notify([&](nb::handle observer) { observer.attr("message")(is_warning, text_of(text)); });
}

void Listener::on_progress(const JobProgress& progress) {
  notify(
      [&](nb::handle observer) { observer.attr("progress")(text_of(progress.task), progress.done, progress.total); });
}

bool Listener::is_cancelled() {
  const nb::gil_scoped_acquire locked;
  notify([](nb::handle /*observer*/) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
  return current != nullptr && current->raised_;
}

}  // namespace dyseg::python
