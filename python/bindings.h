// What the parts of the module share.
#pragma once

#include <array>
#include <exception>

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <dyseg/engine/jobs/job.h>

namespace dyseg::python {

namespace nb = nanobind;

/// Work on tensors releases the GIL, and takes turns with jobs.
struct Turn {
  nb::gil_scoped_release unlocked;
  std::unique_lock<std::recursive_mutex> lock = take_turn();
};
using InTurn = nb::call_guard<Turn>;

/// Beside an Error's base: the Python exception that it carries through the library.
struct RaisedInPython {
  std::exception_ptr cause;
};

/// The library handles Errors alone, so this throws one for the exception that is being handled. Its message is the
/// traceback.
[[noreturn]] void throw_as_error(const nb::python_error& raised);

/// For the library's calls into Python.
template <class Call>
auto in_python(const Call& call) {
  const nb::gil_scoped_acquire locked;
  try {
    return call();
  } catch (const nb::python_error& raised) {
    throw_as_error(raised);
  }
}

/// A Python function that the library may hold, and drop without the GIL.
class Callback {
 public:
  explicit Callback(nb::object function) : function_(new nb::object(std::move(function)), drop) {}

  template <class Result, class... Arguments>
  Result call(const Arguments&... arguments) const {
    return in_python([&] { return nb::cast<Result>((*function_)(Arguments(arguments)...)); });
  }

 private:
  /// The registry outlives the interpreter.
  static void drop(nb::object* function) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire locked;
    delete function;
  }

  std::shared_ptr<nb::object> function_;
};

/// "meta", or as --device.
Device device_named(const std::string& name);
/// From JSON.
Value value_of(const std::string& text);
/// One that is negative counts from the end.
inline int axis_in(const Tensor& x, int axis) { return axis < 0 && axis >= -x.rank() ? axis + x.rank() : axis; }
/// Masks and labels take part in arithmetic as float32.
inline Tensor floating(const Tensor& x) { return x.dtype() == DType::BFloat16 ? x : cast(x, DType::Float32); }

void bind_tensor(nb::module_& module);
void bind_ops(nb::module_ ops);
void bind_modules(nb::module_& module);
void bind_extensions(nb::module_& module);

}  // namespace dyseg::python

/// A number for both directions, or height and width.
template <>
struct nanobind::detail::type_caster<dyseg::Size2> {
  NB_TYPE_CASTER(dyseg::Size2, const_name("int | tuple[int, int]"))

  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::array<int32_t, 2> sides{};
    const bool is_number = try_cast(source, sides[0]);
    if (!is_number && !try_cast(source, sides)) return false;
    value = {sides[0], sides[is_number ? 0 : 1]};
    return true;
  }
};
