// Tensor, and how its values cross to and from other libraries.
#include <nanobind/ndarray.h>

#include <dyseg/ops/math.h>
#include <dyseg/ops/shapes.h>

#include "bindings.h"

namespace dyseg::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

constexpr std::array kSharedTypes{DType::Float32, DType::UInt8, DType::Int32, DType::Int64};

DType type_named(const std::string& name) {
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::UInt8, DType::Int32, DType::Int64}) {
    if (name == name_of(dtype)) return dtype;
  }
  throw InputError("a tensor is float32, bfloat16, uint8, int32 or int64, not {}", name);
}

nb::dlpack::dtype dlpack_type(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const nb::dlpack::dtype_code code = dtype == DType::Float32 ? Float : dtype == DType::UInt8 ? UInt : Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

/// On the CPU it shares the memory, which its own handle keeps backward from reusing.
nb::object array_of(const Tensor& x) {
  if (x.requires_grad() && !NoGrad::active())
    throw InputError("an array would lose this tensor's gradient. Call detach() first.");
  auto lent = [&] {
    const Turn turn;
    return std::make_unique<Tensor>(to_float32(x.detach()).to(Device::cpu()));
  }();
  const Tensor& values = *lent;
  const nb::capsule owner(lent.release(), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(values.shape().begin(), values.shape().end());
  std::vector<int64_t> strides(shape.size());
  for (int axis = 0; axis < values.rank(); ++axis) strides[axis] = values.shape().stride(axis);
  static int64_t no_element = 0;  // NumPy takes no null pointer.
  void* const elements = values.count() == 0 ? &no_element : const_cast<void*>(values.raw());
  return nb::cast(
      nb::ndarray<nb::numpy>(elements, shape.size(), shape.data(), owner, strides.data(), dlpack_type(values.dtype())),
      nb::rv_policy::reference);
}

/// Nothing, unless it is writable, of one of dyseg's types, and lies as dyseg stores it.
std::optional<Tensor> borrowed(nb::handle lender) {
  nb::ndarray<nb::device::cpu> array;
  if (!nb::try_cast(lender, array, false)) return std::nullopt;
  const auto* const dtype = std::ranges::find(kSharedTypes, array.dtype(), dlpack_type);
  if (dtype == kSharedTypes.end()) return std::nullopt;
  const Shape shape(std::span(array.shape_ptr(), array.ndim()));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape.count() > 0 && shape[axis] > 1 && array.stride(axis) != shape.stride(axis)) return std::nullopt;
  }
  if (reinterpret_cast<uintptr_t>(array.data()) % size_of(*dtype) != 0) return std::nullopt;
  return borrow(array.data(), shape, *dtype, std::make_shared<nb::ndarray<nb::device::cpu>>(array));
}

int64_t position_in(int64_t extent, nb::handle index) {
  int64_t position = 0;
  if (!nb::try_cast(index, position)) throw nb::type_error("a tensor is indexed by whole numbers, slices and ...");
  if (position < -extent || position >= extent) throw nb::index_error("the index is out of range");
  return position < 0 ? position + extent : position;
}

/// By whole numbers, slices without a step, and one ellipsis.
Tensor indexed(Tensor x, nb::handle key) {
  const nb::tuple parts = nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  const Shape shape = x.shape();
  std::vector<int64_t> kept;
  int axis = 0;
  auto left = static_cast<int>(parts.size());
  for (const nb::handle part : parts) {
    for (--left; part.is(nb::ellipsis()) && axis < shape.rank() - left;) kept.push_back(shape[axis++]);
    if (part.is(nb::ellipsis())) continue;
    if (axis == shape.rank()) throw nb::index_error("the tensor has fewer axes than there are indices");
    int64_t first = 0;
    int64_t count = 1;
    if (nb::isinstance<nb::slice>(part)) {
      const auto [start, stop, step, length] = nb::borrow<nb::slice>(part).compute(shape[axis]);
      if (step != 1) throw nb::index_error("a slice of a tensor takes no step. Use ops.gather() or ops.flip().");
      first = start;
      count = kept.emplace_back(length);
    } else {
      first = position_in(shape[axis], part);
    }
    const Turn turn;
    if (count != shape[axis]) x = slice(x, axis, first, count);
    ++axis;
  }
  kept.insert(kept.end(), shape.begin() + axis, shape.end());
  const Turn turn;
  return std::ssize(kept) == shape.rank() ? x : reshape(x, Shape(kept));
}

template <class Function>
void bind_operator(nb::class_<Tensor>& type, const char* name, const char* reflected, Function function) {
  type.def(
      name, [=](const Tensor& a, const Tensor& b) { return function(floating(a), floating(b)); }, nb::is_operator(),
      InTurn());
  type.def(
      name, [=](const Tensor& a, float b) { return function(floating(a), b); }, nb::is_operator(), InTurn());
  type.def(
      reflected, [=](const Tensor& a, float b) { return function(b, floating(a)); }, nb::is_operator(), InTurn());
}

void bind_operators(nb::class_<Tensor>& type) {
  bind_operator(type, "__add__", "__radd__", std::plus());
  bind_operator(type, "__sub__", "__rsub__", std::minus());
  bind_operator(type, "__mul__", "__rmul__", std::multiplies());
  bind_operator(type, "__truediv__", "__rtruediv__", std::divides());
  int number = 0;
  for (const char* name : {"__lt__", "__le__", "__eq__", "__ne__", "__ge__", "__gt__"}) {
    const auto comparison = static_cast<Comparison>(number++);
    type.def(
        name,
        [=](const Tensor& a, const Tensor& b) {
          return a.dtype() == DType::Int32 && b.dtype() == DType::Int32 ? compare(a, comparison, b)
                                                                        : compare(floating(a), comparison, floating(b));
        },
        nb::is_operator(), InTurn());
    type.def(
        name, [=](const Tensor& a, float b) { return compare(a, comparison, b); }, nb::is_operator(), InTurn());
  }
  type.def(
          "__neg__", [](const Tensor& x) { return -floating(x); }, InTurn())
      .def(
          "__abs__", [](const Tensor& x) { return abs(floating(x)); }, InTurn())
      .def(
          "__pow__", [](const Tensor& x, float exponent) { return pow(floating(x), exponent); }, nb::is_operator(),
          InTurn())
      .def("__matmul__", matmul, nb::is_operator(), InTurn())
      .def("__getitem__", indexed)
      .def(
          "__bool__", [](const Tensor& x) { return x.item() != 0; }, InTurn());
  type.attr("__array_ufunc__") = nb::none();  // So that a NumPy number on the left leaves the work to the tensor.
}

void bind_arrays(nb::class_<Tensor>& type) {
  type.def("numpy", array_of)
      .def("__array__",
           [](const Tensor& x, const nb::args& arguments, const nb::kwargs& options) {
             return nb::module_::import_("numpy").attr("asarray")(array_of(x), *arguments, **options);
           })
      .def("__dlpack__",
           [](const Tensor& x, const nb::kwargs& options) {
             if (x.device() != Device::cpu())
               throw nb::buffer_error("only a tensor on the CPU is shared. Call to('cpu') first.");
             return array_of(x).attr("__dlpack__")(**options);
           })
      .def("__dlpack_device__", [](const Tensor& /*x*/) { return nb::make_tuple(nb::device::cpu::value, 0); });
}

}  // namespace

Device device_named(const std::string& name) { return name == "meta" ? Device::meta() : choose_device(name).device; }

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> type(module, "Tensor");
  type.def_prop_ro("shape",
                   [](const Tensor& x) { return nb::tuple(nb::cast(std::vector(x.shape().begin(), x.shape().end()))); })
      .def_prop_ro("dtype", [](const Tensor& x) { return name_of(x.dtype()); })
      .def_prop_ro("device", [](const Tensor& x) { return x.device().name(); })
      .def_prop_rw("requires_grad", &Tensor::requires_grad,
                   [](const Tensor& x, bool wanted) { x.set_stop_gradient(!wanted); })
      .def_prop_ro(
          "grad",
          [](const Tensor& x) {
            const Turn turn;
            return x.grad().defined() ? std::optional(x.grad()) : std::nullopt;
          },
          nb::rv_policy::move)
      .def(
          "backward", [](const Tensor& x, const std::optional<Tensor>& seed) { x.backward(seed.value_or(Tensor())); },
          "seed"_a = nb::none(), InTurn())
      .def("clear_grad", &Tensor::clear_grad, InTurn())
      .def("detach", &Tensor::detach)
      .def("clone", &Tensor::clone, InTurn())
      .def(
          "to", [](const Tensor& x, const std::string& device) { return x.to(device_named(device)); }, "device"_a,
          InTurn())
      .def(
          "astype", [](const Tensor& x, const std::string& dtype) { return cast(x, type_named(dtype)); }, "dtype"_a,
          InTurn())
      .def("item", &Tensor::item, InTurn())
      .def("__repr__", [](const Tensor& x) {
        return fmt::format("<dyseg.Tensor {} of {} on {}>", x.shape(), name_of(x.dtype()), x.device().name());
      });
  bind_operators(type);
  bind_arrays(type);

  module.def("borrowed", borrowed);
  module.def(
      "full",
      [](const std::vector<int64_t>& shape, float value, const std::string& device, const std::string& dtype) {
        return full(Shape(shape), value, device_named(device), type_named(dtype));
      },
      "shape"_a, "value"_a, "device"_a = "cpu", "dtype"_a = "float32", InTurn());
  module.def("exchange_no_grad", [](bool wanted) { return std::exchange(ThreadModes::current().no_grad, wanted); });
}

}  // namespace dyseg::python
