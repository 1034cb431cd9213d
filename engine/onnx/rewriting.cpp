#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <set>

#include <onnx/defs/attr_proto_util.h>
#include <opencv2/core.hpp>

#include <dyseg/engine/onnx/rewriting.h>

namespace dyseg {
namespace {

template <class Items, class Test>
void remove_where(Items& items, const Test& test) {
  items.erase(std::remove_if(items.begin(), items.end(), test), items.end());
}

void fold_into(onnx::NodeProto& conv, const onnx::NodeProto& norm, GraphIndex& index) {
  std::vector<float> weight = index.floats(conv.input(1));
  const std::array terms{index.floats(norm.input(1)), index.floats(norm.input(2)), index.floats(norm.input(3)),
                         index.floats(norm.input(4))};
  const auto& [scale, shift, mean, variance] = terms;
  std::vector<float> bias = conv.input_size() > 2 ? index.floats(conv.input(2)) : std::vector<float>(scale.size());
  if (weight.empty() || bias.empty() || std::ranges::any_of(terms, &std::vector<float>::empty)) return;
  const size_t each = weight.size() / bias.size();
  for (size_t c = 0; c < bias.size(); ++c) {
    const double gain = scale[c] / std::sqrt(double{variance[c]} + norm.attribute(0).f());
    for (size_t i = c * each; i < (c + 1) * each; ++i) weight[i] = static_cast<float>(weight[i] * gain);
    bias[c] = static_cast<float>((double{bias[c]} - mean[c]) * gain + shift[c]);
  }
  conv.set_input(1, index.add_constant("weight", onnx::TensorProto::FLOAT, index.shape_of(conv.input(1)), weight));
  if (conv.input_size() == 2) conv.add_input();
  conv.set_input(2, index.add_constant("bias", onnx::TensorProto::FLOAT, {std::ssize(bias)}, bias));
  conv.set_output(0, norm.output(0));
}

}  // namespace

GraphIndex::GraphIndex(onnx::GraphProto& content) : graph(content) {
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) constants[tensor.name()] = &tensor;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (const std::string& input : node.input()) readers[input].push_back(&node);
  }
}

onnx::NodeProto* GraphIndex::sole_reader(const std::string& value, std::string_view type) const {
  const auto found = readers.find(value);
  return found != readers.end() && found->second.size() == 1 && found->second[0]->op_type() == type ? found->second[0]
                                                                                                    : nullptr;
}

std::vector<float> GraphIndex::floats(const std::string& name) const {
  if (!constants.contains(name) || constants.at(name)->data_type() != onnx::TensorProto::FLOAT) return {};
  const std::string& bytes = constants.at(name)->raw_data();
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

onnx::NodeProto make_node(const char* type, const std::vector<std::string>& inputs, const std::string& output) {
  onnx::NodeProto node;
  node.set_op_type(type);
  node.set_name(output);
  for (const std::string& input : inputs) node.add_input(input);
  node.add_output(output);
  return node;
}

void fold_batch_norms(onnx::GraphProto& graph) {
  GraphIndex index(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    onnx::NodeProto* norm =
        node.op_type() == "Conv" ? index.sole_reader(node.output(0), "BatchNormalization") : nullptr;
    if (norm == nullptr) continue;
    fold_into(node, *norm, index);
    if (node.output(0) == norm->output(0)) norm->set_output(0, "unused");
  }
}

void halve_weights(onnx::GraphProto& graph) {
  constexpr float kLargestHalf = 65504;
  GraphIndex index(graph);
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
  for (onnx::NodeProto node : graph.node()) {
    const bool has_weights = node.op_type().starts_with("Conv") || node.op_type() == "MatMul";
    const std::vector<float> weight = has_weights ? index.floats(node.input(1)) : std::vector<float>();
    if (!weight.empty() && cv::norm(weight, cv::NORM_INF) <= kLargestHalf) {
      std::vector<cv::float16_t> halves(weight.size());
      std::ranges::transform(weight, halves.begin(), [](float value) { return cv::float16_t(value); });
      const std::string stored =
          index.add_constant("weight", onnx::TensorProto::FLOAT16, index.shape_of(node.input(1)), halves);
      node.set_input(1, stored + "_widened");
      nodes.Add(make_node("Cast", {stored}, node.input(1)));
      *nodes.rbegin()->add_attribute() = onnx::MakeAttribute("to", int64_t{onnx::TensorProto::FLOAT});
    }
    nodes.Add(std::move(node));
  }
  graph.mutable_node()->Swap(&nodes);
}

void remove_unused(onnx::GraphProto& graph) {
  std::set<std::string> needed;
  for (const onnx::ValueInfoProto& output : graph.output()) needed.insert(output.name());
  std::map<std::string, std::string> published;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() == "Identity" && needed.contains(node.output(0)) &&
        std::ranges::any_of(graph.node(),
                            [&](const onnx::NodeProto& other) { return other.output(0) == node.input(0); })) {
      published.emplace(node.input(0), node.output(0));
      node.set_output(0, "unused");
    }
  }
  const auto rename = [&](std::string& name) { name = published.contains(name) ? published.at(name) : name; };
  for (int i = graph.node_size() - 1; i >= 0; --i) {
    onnx::NodeProto* node = graph.mutable_node(i);
    rename(*node->mutable_output(0));
    std::ranges::for_each(*node->mutable_input(), rename);
    if (needed.contains(node->output(0))) needed.insert(node->input().begin(), node->input().end());
  }
  remove_where(*graph.mutable_node(), [&](const onnx::NodeProto& node) { return !needed.contains(node.output(0)); });
  remove_where(*graph.mutable_initializer(),
               [&](const onnx::TensorProto& tensor) { return !needed.contains(tensor.name()); });
}

}  // namespace dyseg
