#include <onnx/onnx_pb.h>

#include <dyseg/engine/onnx/steps.h>

namespace dyseg {
namespace {

constexpr const char* kFollowsSize =
    "one of its numbers follows the image's size in a way that the file cannot. Take sizes from tensors as they are, "
    "and use mean() in the place of a division; or give --input_shape.";

/// The nodes of a call, but for its inputs and its sizes.
std::string outline_of(const OpCall& call) {
  onnx::GraphProto nodes;
  OnnxGraph graph(nodes);
  graph.inputs.assign(call.inputs.size(), "input");
  graph.sizes_of = [](std::string_view attribute) { return std::string(attribute); };
  call.op->onnx(call, graph);
  return nodes.SerializeAsString();
}

class StepWriter {
 public:
  StepWriter(OnnxGraph& graph, const Probes& probes, const std::string& input)
      : graph_(graph),
        probes_(probes),
        trace_(probes.traces()[0]),
        names_{{Trace::kAbsent, ""}, {Trace::kInput, input}} {}

  void write(size_t index) {
    const Trace::Step& step = trace_.steps[index];
    if (step.call.op == nullptr || step.call.op->onnx == nullptr)
      throw InputError("this op has no ONNX form. docs/new_ops.md shows how to give one.");
    const std::string outline = outline_of(step.call);
    for (const Trace& other : probes_.traces()) {
      if (outline_of(other.steps[index].call) != outline) throw InputError(kFollowsSize);
    }
    graph_.inputs.clear();
    for (const int input : step.inputs) {
      graph_.inputs.push_back(name_of(input));
      if (graph_.has_fixed_size && input != Trace::kAbsent) graph_.fixed_shapes[name_of(input)] = trace_.shapes[input];
    }
    graph_.sizes_of = [&](std::string_view attribute) { return sizes(index, attribute); };
    names_[step.output] = step.call.op->onnx(step.call, graph_);
  }

  std::string name_of(int value) {
    if (!names_.contains(value))
      names_[value] = graph_.constant(cast(trace_.constants.at(value).on(Device::cpu()).detach(), DType::Float32));
    return names_[value];
  }

  const std::map<int, std::string>& names() const { return names_; }

 private:
  std::string sizes(size_t step, std::string_view name) {
    const Attributes& attributes = trace_.steps[step].call.attributes;
    std::vector<std::string> parts;
    for (size_t i = 0; i < attributes.size(); ++i) {
      if (attributes[i].name != name) continue;
      const auto formula = probes_.formula_for(step, i);
      if (!formula) throw InputError(kFollowsSize);
      parts.push_back(computed(*formula));
    }
    if (parts.empty()) return graph_.integers({});
    return parts.size() == 1 ? parts[0] : graph_.node("Concat", parts, {{"axis", 0L}});
  }

  std::string computed(const SizeFormula& formula) {
    if (formula.value == Trace::kAbsent) return graph_.integers({formula.plus});
    std::string size = graph_.extents(name_of(formula.value), {formula.axes[0]});
    for (size_t i = 1; i < formula.axes.size(); ++i)
      size = graph_.node("Mul", {size, graph_.extents(name_of(formula.value), {formula.axes[i]})});
    if (formula.times != 1) size = graph_.node("Mul", {size, graph_.integers({formula.times})});
    if (formula.plus != 0) size = graph_.node("Add", {size, graph_.integers({formula.plus})});
    if (formula.over != 1) size = graph_.node("Div", {size, graph_.integers({formula.over})});
    return formula.unit == 1 ? size : graph_.node("Mul", {size, graph_.integers({formula.unit})});
  }

  OnnxGraph& graph_;
  const Probes& probes_;
  const Trace& trace_;
  std::map<int, std::string> names_;
};

}  // namespace

std::map<int, std::string> write_steps(OnnxGraph& graph, const Probes& probes, const std::string& input) {
  const Trace& trace = probes.traces()[0];
  StepWriter writer(graph, probes, input);
  for (size_t index = 0; index < trace.steps.size(); ++index) {
    try {
      writer.write(index);
    } catch (const InputError& error) {
      throw InputError("cannot export {}: {}", trace.steps[index].where.describe(), error.what());
    }
  }
  for (const int output : trace.outputs) writer.name_of(output);
  return writer.names();
}

}  // namespace dyseg
