// int8 in the QDQ form: a pair of nodes rounds each value that a convolution reads or gives, and a runtime joins them
// with the nodes between into integer kernels.
#pragma once

#include <map>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/framework/graph/trace.h>

namespace onnx {
class GraphProto;
}

namespace dyseg {

struct Extremes {
  double low = 0, high = 0;
};

/// Of each of a trace's values: the mean over `count` training crops of each one's extremes. `trace_at` gets a shape.
std::map<int, Extremes> calibrate(const std::function<Trace(const Shape&)>& trace_at, const Trace& exported,
                                  const std::shared_ptr<const Dataset>& training_set, int64_t count, Device device);

/// Batch norms must have been folded.
void quantize(onnx::GraphProto& graph, const std::map<std::string, Extremes>& ranges);

}  // namespace dyseg
