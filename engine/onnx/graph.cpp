#include <onnx/defs/attr_proto_util.h>
#include <onnx/onnx_pb.h>

#include <dyseg/engine/onnx/graph.h>

namespace dyseg {

std::string OnnxGraph::node(const char* type, std::vector<std::string> from, const std::vector<Setting>& settings) {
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
  return added.name();
}

void OnnxGraph::publish(const std::string& value, const std::string& name) {
  node("Identity", {value});
  graph_.mutable_node()->rbegin()->set_output(0, name);
}

}  // namespace dyseg
