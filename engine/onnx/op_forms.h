#pragma once

#include <dyseg/engine/onnx/graph.h>
#include <dyseg/engine/onnx/trace.h>

namespace dyseg {

constexpr int64_t kOnnxOpset = 13;

/// Adds the nodes that do `step`, and returns their result. Throws InputError if its op has no ONNX form.
std::string add_onnx_form(OnnxGraph& graph, const Trace::Step& step, const std::vector<std::string>& inputs);

}  // namespace dyseg
