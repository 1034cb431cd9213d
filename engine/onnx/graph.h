#pragma once

#include <map>

#include <dyseg/framework/op_description.h>

namespace onnx {
class GraphProto;
}

namespace dyseg {

class OnnxGraph : public OnnxWriter {
 public:
  explicit OnnxGraph(onnx::GraphProto& graph) : graph_(graph) {}

  using OnnxWriter::node;
  /// What follows from constant sizes becomes a constant.
  std::string node(const char* type, std::vector<std::string> from, const std::vector<Setting>& settings) override;
  std::string constant(const Tensor& tensor) override;
  std::string sizes(std::string_view attribute) override { return sizes_of(attribute); }
  /// A vector of one float64.
  std::string exact_number(double value);
  /// Gives `value` a name of the caller's choice.
  void publish(const std::string& value, const std::string& name);

  /// For the step that is being written.
  std::function<std::string(std::string_view attribute)> sizes_of;
  std::map<std::string, Shape> fixed_shapes;

 private:
  std::optional<std::string> folded(std::string_view type, const std::vector<std::string>& from);

  onnx::GraphProto& graph_;
  std::map<std::string, Tensor> constants_;
};

}  // namespace dyseg
