// One graph must serve every image, so a function is traced at many sizes and the traces are compared.
#pragma once

#include <dyseg/engine/onnx/graph.h>
#include <dyseg/framework/graph/trace.h>

namespace dyseg {

/// (the product of those extents of a value * times + plus) / over, rounded down, and then * unit.
struct SizeFormula {
  int value = Trace::kAbsent;  ///< Without one, it is the constant `plus`.
  std::vector<int64_t> axes = {};
  int64_t times = 1, plus = 0, over = 1, unit = 1;
};

class Probes {
 public:
  /// `trace_at` gets an image's shape. Throws InputError unless the traces take the same steps with the same constants.
  Probes(const std::function<Trace(const Shape&)>& trace_at, int64_t channels);
  /// Of a function of one shape.
  explicit Probes(Trace trace);

  const std::vector<Trace>& traces() const { return traces_; }
  /// One that gives a step's attribute at every size, from a value that is known by then.
  std::optional<SizeFormula> formula_for(size_t step, size_t attribute) const;

 private:
  std::vector<Trace> traces_;
};

/// Writes each step in its op's form, and returns the name of each of the trace's values. Throws InputError, with the
/// op's name.
std::map<int, std::string> write_steps(OnnxGraph& graph, const Probes& probes, const std::string& input);

}  // namespace dyseg
