// The module dyseg.ops. ops.pyi has its signatures.
#include <variant>

#include <nanobind/stl/variant.h>

#include <dyseg/ops/math.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/shapes.h>

#include "bindings.h"

namespace dyseg::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Optional = std::optional<Tensor>;
using Axes = std::variant<int, std::vector<int>>;

std::vector<int> axes_in(const Tensor& x, const Axes& given) {
  std::vector<int> axes = given.index() == 0 ? std::vector{std::get<0>(given)} : std::get<1>(given);
  for (int& axis : axes) axis = axis_in(x, axis);
  return axes;
}

Tensor reshaped(const Tensor& x, std::vector<int64_t> shape) {
  if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    *rest = x.count() / std::max<int64_t>(Shape(shape).count(), 1);
  }
  return reshape(x, Shape(shape));
}

Tensor resized(const Tensor& x, Size2 size, const std::string& mode, bool align_corners) {
  if (mode == "bilinear") return resize(x, size, align_corners);
  if (mode == "bicubic") return resize_bicubic(x, size, align_corners);
  if (mode != "nearest") throw InputError("mode must be bilinear, bicubic or nearest, found '{}'", mode);
  return resize_nearest(x, size);
}

void bind_math(nb::module_& ops) {
  using Unary = Tensor (*)(const Tensor&);
  for (const auto& [name, function] : std::map<std::string, Unary>{{"abs", abs},
                                                                   {"exp", exp},
                                                                   {"log", log},
                                                                   {"sqrt", sqrt},
                                                                   {"tanh", tanh},
                                                                   {"relu", relu},
                                                                   {"gelu", gelu},
                                                                   {"silu", silu},
                                                                   {"hard_swish", hard_swish},
                                                                   {"sigmoid", sigmoid},
                                                                   {"softplus", softplus}})
    ops.def(
        name.c_str(), [run = function](const Tensor& x) { return run(floating(x)); }, "x"_a, InTurn());
  ops.def("leaky_relu", leaky_relu, "x"_a, "slope"_a = 0.01F, InTurn())
      .def(
          "pow", [](const Tensor& x, float exponent) { return pow(floating(x), exponent); }, "x"_a, "exponent"_a,
          InTurn())
      .def(
          "clamp", [](const Tensor& x, float least, float most) { return clamp(floating(x), least, most); }, "x"_a,
          "least"_a = -INFINITY, "most"_a = INFINITY, InTurn())
      .def(
          "softmax", [](const Tensor& x, int axis) { return softmax(x, axis_in(x, axis)); }, "x"_a, "axis"_a = 1,
          InTurn())
      .def(
          "log_softmax", [](const Tensor& x, int axis) { return log_softmax(x, axis_in(x, axis)); }, "x"_a,
          "axis"_a = 1, InTurn())
      .def(
          "sort", [](const Tensor& x, int axis, bool descending) { return sort(x, axis_in(x, axis), descending); },
          "x"_a, "axis"_a = -1, "descending"_a = false, InTurn())
      .def(
          "argsort",
          [](const Tensor& x, int axis, bool descending) { return argsort(x, axis_in(x, axis), descending); }, "x"_a,
          "axis"_a = -1, "descending"_a = false, InTurn())
      .def(
          "sum",
          [](const Tensor& x, const std::optional<Axes>& axes) {
            return axes ? sum(floating(x), axes_in(x, *axes)) : sum(floating(x));
          },
          "x"_a, "axes"_a = nb::none(), InTurn())
      .def(
          "mean",
          [](const Tensor& x, const std::optional<Axes>& axes) {
            return axes ? mean(floating(x), axes_in(x, *axes)) : mean(floating(x));
          },
          "x"_a, "axes"_a = nb::none(), InTurn())
      .def(
          "max", [](const Tensor& x, const Axes& axes) { return max(floating(x), axes_in(x, axes)); }, "x"_a, "axes"_a,
          InTurn())
      .def("matmul", matmul, "a"_a, "b"_a, InTurn())
      .def("where", where, "mask"_a, "a"_a, "b"_a, InTurn());
}

void bind_shapes(nb::module_& ops) {
  ops.def("reshape", reshaped, "x"_a, "shape"_a, InTurn())
      .def(
          "permute", [](const Tensor& x, const std::vector<int>& order) { return permute(x, axes_in(x, order)); },
          "x"_a, "order"_a, InTurn())
      .def(
          "concat",
          [](const Tensors& parts, int axis) { return concat(parts, parts.empty() ? axis : axis_in(parts[0], axis)); },
          "parts"_a, "axis"_a = 1, InTurn())
      .def(
          "split",
          [](const Tensor& x, int axis, const std::vector<int64_t>& counts) {
            return split(x, axis_in(x, axis), counts);
          },
          "x"_a, "axis"_a, "counts"_a, InTurn())
      .def(
          "pad",
          [](const Tensor& x, int axis, int before, int after, float value) {
            return pad(x, axis_in(x, axis), before, after, value);
          },
          "x"_a, "axis"_a, "before"_a, "after"_a, "value"_a = 0.0F, InTurn())
      .def(
          "flip", [](const Tensor& x, int axis) { return flip(x, axis_in(x, axis)); }, "x"_a, "axis"_a, InTurn())
      .def(
          "gather",
          [](const Tensor& x, int axis, const Tensor& indices) { return gather(x, axis_in(x, axis), indices); }, "x"_a,
          "axis"_a, "indices"_a, InTurn())
      .def("crop", crop, "x"_a, "corner"_a, "size"_a, InTurn())
      .def("to_tokens", to_tokens, "plane"_a, InTurn())
      .def("to_plane", to_plane, "tokens"_a, "size"_a, InTurn())
      .def("resize", resized, "x"_a, "size"_a, "mode"_a = "bilinear", "align_corners"_a = false, InTurn())
      .def("resize_like", resize_like, "x"_a, "reference"_a, "align_corners"_a = false, InTurn());
}

void bind_layers(nb::module_& ops) {
  for (const auto& [name, pool] : {std::pair("max_pool2d", &max_pool2d), {"avg_pool2d", &avg_pool2d}}) {
    ops.def(
        name,
        [run = pool](const Tensor& x, Size2 kernel, std::optional<Size2> stride, Size2 padding, bool ceil_mode) {
          return run(x, {kernel, stride.value_or(kernel), padding, ceil_mode});
        },
        "x"_a, "kernel"_a, "stride"_a = nb::none(), "padding"_a = 0, "ceil_mode"_a = false, InTurn());
  }
  ops.def("adaptive_avg_pool2d", adaptive_avg_pool2d, "x"_a, "bins"_a, InTurn())
      .def(
          "conv2d",
          [](const Tensor& x, const Tensor& weight, const Optional& bias, Size2 stride, Size2 padding, Size2 dilation,
             int groups) {
            return conv2d(x, weight, bias.value_or(Tensor()), {stride, padding, dilation, groups});
          },
          "x"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1,
          InTurn())
      .def(
          "conv_transpose2d",
          [](const Tensor& x, const Tensor& weight, const Optional& bias, Size2 stride, Size2 padding,
             Size2 output_padding, int groups) {
            return conv_transpose2d(x, weight, bias.value_or(Tensor()), {stride, padding, 1, groups}, output_padding);
          },
          "x"_a, "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0, "output_padding"_a = 0,
          "groups"_a = 1, InTurn())
      .def(
          "linear",
          [](const Tensor& x, const Tensor& weight, const Optional& bias) {
            return linear(x, weight, bias.value_or(Tensor()));
          },
          "x"_a, "weight"_a, "bias"_a = nb::none(), InTurn())
      .def("layer_norm", layer_norm, "x"_a, "scale"_a, "bias"_a, "epsilon"_a = 1e-5F, InTurn())
      .def("group_norm", group_norm, "x"_a, "groups"_a, "scale"_a, "bias"_a, "epsilon"_a = 1e-5F, InTurn())
      .def(
          "attention",
          [](const Tensor& q, const Tensor& k, const Tensor& v, int heads, float scale) {
            return attention({q, k, v}, heads, scale);
          },
          "q"_a, "k"_a, "v"_a, "heads"_a, "scale"_a = 0.0F, InTurn());
}

void bind_labels(nb::module_& ops) {
  ops.def(
         "argmax", [](const Tensor& x) { return argmax(x); }, "x"_a, InTurn())
      .def("one_hot", one_hot, "labels"_a, "classes"_a, InTurn())
      .def(
          "cross_entropy",
          [](const Tensor& logits, const Tensor& labels, const Optional& weights, int32_t ignore_index) {
            return cross_entropy(logits, labels, weights.value_or(Tensor()), ignore_index);
          },
          "logits"_a, "labels"_a, "class_weights"_a = nb::none(), "ignore_index"_a = 255, InTurn());
}

}  // namespace

void bind_ops(nb::module_ ops) {
  bind_math(ops);
  bind_shapes(ops);
  bind_layers(ops);
  bind_labels(ops);
}

}  // namespace dyseg::python
