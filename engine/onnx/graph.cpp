#include <algorithm>

#include <onnx/defs/attr_proto_util.h>
#include <onnx/onnx_pb.h>

#include <dyseg/engine/onnx/graph.h>

namespace dyseg {
namespace {

using Integers = std::vector<int64_t>;

std::optional<Integers> computed(std::string_view type, const std::vector<Integers>& operands) {
  Integers result;
  if (type == "Concat") {
    for (const Integers& part : operands) result.insert(result.end(), part.begin(), part.end());
  } else if (type == "Gather") {
    for (const int64_t index : operands[1])
      result.push_back(operands[0].at(index < 0 ? index + operands[0].size() : index));
  } else if (type == "Add" || type == "Mul") {
    result.resize(std::max(operands[0].size(), operands[1].size()));
    for (size_t i = 0; i < result.size(); ++i) {
      const auto [a, b] = std::pair(operands[0][i % operands[0].size()], operands[1][i % operands[1].size()]);
      result[i] = type == "Add" ? a + b : a * b;
    }
  } else {
    return std::nullopt;
  }
  return result;
}

}  // namespace

std::optional<std::string> OnnxGraph::folded(std::string_view type, const std::vector<std::string>& from) {
  if (type == "Shape" && fixed_shapes.contains(from[0]))
    return integers({fixed_shapes.at(from[0]).begin(), fixed_shapes.at(from[0]).end()});
  const auto is_constant_vector = [&](const std::string& name) {
    return constants_.contains(name) && constants_.at(name).rank() == 1;
  };
  if (!std::ranges::all_of(from, is_constant_vector) || from.empty()) return std::nullopt;
  const Tensor first = constants_.at(from[0]);
  if (first.dtype() != DType::Int64) {
    const bool spreads_over_plane =
        type == "Unsqueeze" && constants_.at(from[1]).to_vector<int64_t>() == Integers{1, 2};
    return spreads_over_plane ? std::optional(constant(from_vector({first.size(0), 1, 1}, first.to_vector())))
                              : std::nullopt;
  }
  std::vector<Integers> operands(from.size());
  std::ranges::transform(from, operands.begin(),
                         [&](const std::string& name) { return constants_.at(name).to_vector<int64_t>(); });
  const auto result = computed(type, operands);
  return result ? std::optional(integers(*result)) : std::nullopt;
}

std::string OnnxGraph::node(const char* type, std::vector<std::string> from, const std::vector<Setting>& settings) {
  if (const auto known = folded(type, from)) return *known;
  onnx::NodeProto& added = *graph_.add_node();
  added.set_op_type(type);
  added.set_name(fmt::format("{}_{}", type, graph_.node_size()));
  while (!from.empty() && from.back().empty()) from.pop_back();
  for (const std::string& input : from) added.add_input(input);
  added.add_output(added.name());
  for (const Setting& setting : settings) {
    *added.add_attribute() =
        std::visit([&](const auto& value) { return onnx::MakeAttribute(setting.first, value); }, setting.second);
  }
  return added.name();
}

std::string OnnxGraph::constant(const Tensor& tensor) {
  const bool whole = tensor.dtype() == DType::Int64;
  const Tensor values = whole ? tensor : cast(tensor.detach(), DType::Float32);
  onnx::TensorProto& added = *graph_.add_initializer();
  added.set_name(fmt::format("constant_{}", graph_.initializer_size()));
  added.set_data_type(whole ? onnx::TensorProto::INT64 : onnx::TensorProto::FLOAT);
  for (const int64_t extent : values.shape()) added.add_dims(extent);
  added.mutable_raw_data()->resize(values.bytes());
  values.read_logical(added.mutable_raw_data()->data());
  constants_.emplace(added.name(), values);
  return added.name();
}

std::string OnnxGraph::exact_number(double value) {
  onnx::TensorProto& added = *graph_.add_initializer();
  added.set_name(fmt::format("constant_{}", graph_.initializer_size()));
  added.set_data_type(onnx::TensorProto::DOUBLE);
  added.add_dims(1);
  added.add_double_data(value);
  return added.name();
}

void OnnxGraph::publish(const std::string& value, const std::string& name) {
  node("Identity", {value});
  graph_.mutable_node()->rbegin()->set_output(0, name);
}

}  // namespace dyseg
