#include <algorithm>
#include <cstring>
#include <map>

#include <dyseg/engine/onnx/trace.h>
#include <dyseg/framework/gradcheck.h>
#include <dyseg/framework/graph/op_scopes.h>

namespace dyseg {
namespace {

void drop_unused_steps(Trace& trace) {
  std::set<int> used{trace.output};
  for (size_t i = trace.steps.size(); i-- > 0;) {
    if (used.contains(trace.steps[i].output)) used.insert(trace.steps[i].inputs.begin(), trace.steps[i].inputs.end());
  }
  std::erase_if(trace.steps, [&](const Trace::Step& step) { return !used.contains(step.output); });
}

Trace record(const std::function<Tensor(const Tensor&)>& function, const Tensor& input) {
  Trace trace;
  // The trace keeps every value alive, so no address is used twice. An op that works in place takes over its input's.
  std::map<std::pair<const void*, std::string>, int> indices;
  const auto key_of = [](const Tensor& value) { return std::pair(value.raw(), value.shape().to_string()); };
  const auto add = [&](const Tensor& value) {
    trace.values.push_back(value);
    return indices[key_of(value)] = static_cast<int>(trace.values.size()) - 1;
  };
  const auto index_of = [&](const Tensor& value) {
    if (!value.defined()) return Trace::kAbsent;
    const auto found = indices.find(key_of(value));
    return found == indices.end() ? add(value) : found->second;
  };

  const NoGrad no_grad;
  const PlainOps plain;
  const OpObserver observer([&](const Op& op, const Tensor& output) {
    std::vector<int> inputs(op.inputs().size());
    std::ranges::transform(op.inputs(), inputs.begin(), index_of);
    trace.steps.push_back({op.name(), Context::current().describe(), inputs, op.attributes(), add(output)});
  });
  add(input);
  trace.output = index_of(function(input));
  drop_unused_steps(trace);
  return trace;
}

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  return a.raw() == b.raw() || std::memcmp(a.to(Device::cpu()).raw(), b.to(Device::cpu()).raw(), a.bytes()) == 0;
}

void require_same(const Trace& first, const Trace& second) {
  std::set<int> computed{Trace::kAbsent, Trace::kInput};
  for (size_t i = 0; i < first.steps.size(); ++i) {
    const Trace::Step& step = first.steps[i];
    if (i >= second.steps.size() || step.op != second.steps[i].op || step.inputs != second.steps[i].inputs)
      throw InputError("cannot export {}: the model takes other steps for another image", step.where);
    if (!std::ranges::equal(step.attributes, second.steps[i].attributes, {}, &Attribute::value, &Attribute::value)) {
      throw InputError(
          "cannot export {}: one of its numbers follows the image's size. Use resize_like() instead of resize(), and "
          "adaptive_avg_pool2d() instead of mean().",
          step.where);
    }
    for (const int input : step.inputs) {
      if (computed.contains(input) || same_values(first.values[input], second.values[input])) continue;
      throw InputError(
          "cannot export {}: an input follows the image, but no op made it. view() and clone() are no ops.",
          step.where);
    }
    computed.insert(step.output);
  }
}

}  // namespace

double Trace::Step::operator[](std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  if (found == attributes.end()) throw InputError("cannot export {}: it has no attribute '{}'", where, attribute);
  return found->value;
}

Trace trace_for_any_size(const std::function<Tensor(const Tensor&)>& function, int64_t channels, Device device) {
  // Multiples of 32 suit models that join maps of several strides.
  Trace first = record(function, random_input({1, channels, 64, 96}, 1, device));
  require_same(first, record(function, random_input({2, channels, 96, 64}, 2, device)));
  return first;
}

}  // namespace dyseg
