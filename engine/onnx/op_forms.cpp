#include <map>
#include <numeric>

#include <dyseg/engine/onnx/op_forms.h>

namespace dyseg {
namespace {

constexpr int64_t kFloatType = 1;  // TensorProto::FLOAT

struct Call {
  int64_t integer(const std::string& name) const { return static_cast<int64_t>(step[name]); }
  float real(const char* name) const { return static_cast<float>(step[name]); }
  Integers pair(const std::string& name) const { return {integer(name + "_h"), integer(name + "_w")}; }
  Integers pads() const {
    return {integer("padding_h"), integer("padding_w"), integer("padding_h"), integer("padding_w")};
  }

  OnnxGraph& graph;
  const Trace::Step& step;
  const std::vector<std::string>& inputs;
};

using Form = std::function<std::string(const Call&)>;

Form as(const char* type) {
  return [type](const Call& call) { return call.graph.node(type, call.inputs); };
}

Form along_axis(const char* type) {
  return [type](const Call& call) { return call.graph.node(type, call.inputs, {{"axis", call.integer("axis")}}); };
}

Form pooling(const char* type) {
  return [type](const Call& call) {
    return call.graph.node(type, call.inputs,
                           {{"kernel_shape", call.pair("kernel")},
                            {"strides", call.pair("stride")},
                            {"pads", call.pads()},
                            {"ceil_mode", call.integer("ceil_mode")}});
  };
}

std::string convolution(const Call& call) {
  return call.graph.node("Conv", call.inputs,
                         {{"strides", call.pair("stride")},
                          {"pads", call.pads()},
                          {"dilations", call.pair("dilation")},
                          {"group", call.integer("groups")}});
}

std::string normalization(const Call& call) {
  if (call.integer("use_batch_statistics") != 0)
    throw InputError("cannot export {}: it uses the batch's statistics in evaluation mode", call.step.where);
  return call.graph.node("BatchNormalization", call.inputs, {{"epsilon", call.real("epsilon")}});
}

std::string extents(OnnxGraph& graph, const std::string& x, const Integers& axes) {
  return graph.node("Gather", {graph.node("Shape", {x}), graph.integers(axes)});
}

std::string resized(const Call& call, const std::string& plane) {
  OnnxGraph& graph = call.graph;
  const std::string size = graph.node("Concat", {extents(graph, call.inputs[0], {0, 1}), plane}, {{"axis", 0L}});
  const std::string mode = call.integer("align_corners") != 0 ? "align_corners" : "half_pixel";
  return graph.node("Resize", {call.inputs[0], "", "", size},
                    {{"mode", std::string("linear")}, {"coordinate_transformation_mode", mode}});
}

/// The [bins, length] matrix that averages x's `axis` over each bin. ONNX's own pooling needs bins of one size.
/// Position k is in bin j if j length < (k + 1) bins and k bins < (j + 1) length.
std::string bin_means(OnnxGraph& graph, const std::string& x, int64_t axis, int64_t bins) {
  Integers numbers(bins);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::string length = graph.node("Gather", {graph.node("Shape", {x}), graph.integer(axis)});
  const std::string count = graph.integer(bins);
  const std::string bin_start = graph.node("Mul", {graph.integers({bins, 1}, numbers), length});
  const std::string start =
      graph.node("Mul", {graph.node("Range", {graph.integer(0), length, graph.integer(1)}), count});
  const std::string inside = graph.node("And", {graph.node("Less", {bin_start, graph.node("Add", {start, count})}),
                                                graph.node("Less", {start, graph.node("Add", {bin_start, length})})});
  const std::string ones = graph.node("Cast", {inside}, {{"to", kFloatType}});
  return graph.node("Div", {ones, graph.node("ReduceSum", {ones, graph.integers({1})})});
}

std::string adaptive_pooling(const Call& call) {
  OnnxGraph& graph = call.graph;
  const std::string& x = call.inputs[0];
  if (call.pair("bins") == Integers{1, 1}) return graph.node("GlobalAveragePool", {x});
  const std::string columns = graph.node("Transpose", {bin_means(graph, x, 3, call.integer("bins_w"))});
  return graph.node("MatMul", {bin_means(graph, x, 2, call.integer("bins_h")), graph.node("MatMul", {x, columns})});
}

std::string pixel_normalization(const Call& call) {
  OnnxGraph& graph = call.graph;
  const auto per_channel = [&](int input) {
    return graph.node("Unsqueeze", {call.inputs[input], graph.integers({1, 2})});
  };
  const std::string fractions = graph.node("Div", {call.inputs[0], graph.number(255)});
  return graph.node("Div", {graph.node("Sub", {fractions, per_channel(1)}), per_channel(2)});
}

std::string scale_and_shift(const Call& call) {
  const std::string scaled = call.graph.node("Mul", {call.inputs[0], call.graph.number(call.step["scale"])});
  return call.graph.node("Add", {scaled, call.graph.number(call.step["shift"])});
}

std::string sum_over_axes(const Call& call) {
  Integers axes;
  for (const Attribute& axis : call.step.attributes) axes.push_back(static_cast<int64_t>(axis.value));
  return axes.empty() ? call.inputs[0] : call.graph.node("ReduceSum", {call.inputs[0], call.graph.integers(axes)});
}

const std::map<std::string, Form>& forms() {
  static const std::map<std::string, Form> by_op{
      {"adaptive_avg_pool2d", adaptive_pooling},
      {"add", as("Add")},
      {"affine", scale_and_shift},
      {"avg_pool2d", pooling("AveragePool")},
      {"batch_norm", normalization},
      {"concat", along_axis("Concat")},
      {"conv2d", convolution},
      {"convert", as("Identity")},  // The file is float32 throughout.
      {"divide", as("Div")},
      {"leaky_relu",
       [](const Call& call) {
         return call.graph.node("LeakyRelu", call.inputs, {{"alpha", call.real("slope")}});
       }},
      {"matmul", as("MatMul")},
      {"max_pool2d", pooling("MaxPool")},
      {"multiply", as("Mul")},
      {"normalize_pixels", pixel_normalization},
      {"relu", as("Relu")},
      {"resize",
       [](const Call& call) {
         return resized(call, call.graph.integers({call.integer("height"), call.integer("width")}));
       }},
      {"resize_like",
       [](const Call& call) {
         return resized(call, extents(call.graph, call.inputs[1], {-2, -1}));
       }},
      {"sigmoid", as("Sigmoid")},
      {"softmax", along_axis("Softmax")},
      {"softplus", as("Softplus")},
      {"subtract", as("Sub")},
      {"sum", sum_over_axes}};
  return by_op;
}

}  // namespace

std::string add_onnx_form(OnnxGraph& graph, const Trace::Step& step, const std::vector<std::string>& inputs) {
  const auto form = forms().find(step.op);
  if (form == forms().end())
    throw InputError("cannot export {}: this op has no ONNX form. docs/export.md lists those that have.", step.where);
  return form->second({graph, step, inputs});
}

}  // namespace dyseg
