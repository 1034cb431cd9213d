#pragma once

#include <dyseg/engine/onnx/graph.h>
#include <dyseg/engine/onnx/probes.h>

namespace dyseg {

/// Writes each step in its op's form, and returns the name of each of the trace's values. Throws InputError, with the
/// op's name.
std::map<int, std::string> write_steps(OnnxGraph& graph, const Probes& probes, const std::string& input);

}  // namespace dyseg
