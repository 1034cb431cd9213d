#pragma once

#include <string>
#include <variant>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace onnx {
class GraphProto;
}

namespace dyseg {

using Integers = std::vector<int64_t>;

/// Adds to an ONNX graph. Each call returns the name of the value that it made.
class OnnxGraph {
 public:
  using Setting = std::pair<const char*, std::variant<int64_t, float, std::string, Integers>>;

  explicit OnnxGraph(onnx::GraphProto& graph) : graph_(graph) {}

  /// An empty name among the inputs stands for one that is left out.
  std::string node(const char* type, std::vector<std::string> inputs, const std::vector<Setting>& settings = {});
  std::string constant(const Tensor& tensor);
  std::string number(double value) { return constant(full({}, static_cast<float>(value), Device::cpu())); }
  std::string integers(const Shape& shape, const Integers& values) { return constant(from_vector(shape, values)); }
  std::string integers(const Integers& values) { return integers({std::ssize(values)}, values); }
  std::string integer(int64_t value) { return integers({}, {value}); }
  /// Gives `value` a name of the caller's choice.
  void publish(const std::string& value, const std::string& name);

 private:
  onnx::GraphProto& graph_;
};

}  // namespace dyseg
