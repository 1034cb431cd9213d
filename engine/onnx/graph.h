#pragma once

#include <dyseg/framework/op_description.h>

namespace onnx {
class GraphProto;
}

namespace dyseg {

class OnnxGraph : public OnnxWriter {
 public:
  explicit OnnxGraph(onnx::GraphProto& graph) : graph_(graph) {}

  using OnnxWriter::node;
  std::string node(const char* type, std::vector<std::string> from, const std::vector<Setting>& settings) override;
  std::string constant(const Tensor& tensor) override;
  std::string sizes(std::string_view attribute) override { return sizes_of(attribute); }
  /// Gives `value` a name of the caller's choice.
  void publish(const std::string& value, const std::string& name);

  /// For the step that is being written.
  std::function<std::string(std::string_view attribute)> sizes_of;

 private:
  onnx::GraphProto& graph_;
};

}  // namespace dyseg
