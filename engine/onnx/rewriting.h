// Passes over a finished graph.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <onnx/onnx_pb.h>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/framework/graph/trace.h>

namespace dyseg {

/// A graph, by the names of its values. It holds until nodes or constants are removed.
struct GraphIndex {
  explicit GraphIndex(onnx::GraphProto& content);

  /// Null unless one node, of this type, reads `value`, and nothing else does.
  onnx::NodeProto* sole_reader(const std::string& value, std::string_view type) const;
  /// Empty unless it is a float32 constant.
  std::vector<float> floats(const std::string& name) const;
  /// Returns its name, which starts with `stem`.
  template <class Number>
  std::string add_constant(const std::string& stem, int type, const std::vector<int64_t>& shape,
                           const std::vector<Number>& values) {
    onnx::TensorProto& added = *graph.add_initializer();
    added.set_name(stem + "_" + std::to_string(graph.initializer_size()));
    added.set_data_type(type);
    added.mutable_dims()->Add(shape.begin(), shape.end());
    added.set_raw_data(values.data(), values.size() * sizeof(Number));
    constants[added.name()] = &added;
    return added.name();
  }
  std::vector<int64_t> shape_of(const std::string& constant) const {
    return {constants.at(constant)->dims().begin(), constants.at(constant)->dims().end()};
  }

  onnx::GraphProto& graph;
  std::map<std::string, onnx::TensorProto*> constants;
  std::map<std::string, std::vector<onnx::NodeProto*>> readers;
};

onnx::NodeProto make_node(const char* type, const std::vector<std::string>& inputs, const std::string& output);

/// Into the convolution before each.
void fold_batch_norms(onnx::GraphProto& graph);
/// Stores the weights of convolutions and products as float16. They are widened when the file loads.
void halve_weights(onnx::GraphProto& graph);
/// Nodes and constants that no output needs, and the Identity before an output.
void remove_unused(onnx::GraphProto& graph);

// int8 in the QDQ form: a pair of nodes rounds each value that a convolution reads or gives, and a runtime joins them
// with the nodes between into integer kernels.

struct Extremes {
  double low = 0, high = 0;
};

/// Of each of a trace's values: the mean over `count` training crops of each one's extremes. `trace_at` gets a shape.
std::map<int, Extremes> calibrate(const std::function<Trace(const Shape&)>& trace_at, const Trace& exported,
                                  const std::shared_ptr<const Dataset>& training_set, int64_t count, Device device);

/// Batch norms must have been folded.
void quantize(onnx::GraphProto& graph, const std::map<std::string, Extremes>& ranges);

}  // namespace dyseg
