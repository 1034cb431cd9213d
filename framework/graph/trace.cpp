#include <algorithm>
#include <cstring>

#include <dyseg/framework/graph/trace.h>

namespace dyseg {
namespace {

/// How often each value is read. Being an output counts.
std::vector<int> reads_of(const Trace& trace) {
  std::vector<int> reads(trace.shapes.size());
  for (const int output : trace.outputs) ++reads[output];
  for (const Trace::Step& step : trace.steps) {
    for (const int input : step.inputs) {
      if (input != Trace::kAbsent) ++reads[input];
    }
  }
  return reads;
}

bool same_values(const Trace::Constant& a, const Trace::Constant& b) {
  if (a.shape != b.shape || a.dtype != b.dtype || a.fill != b.fill || a.values.defined() != b.values.defined())
    return false;
  if (!a.values.defined() || a.values.raw() == b.values.raw()) return true;
  return std::memcmp(a.on(Device::cpu()).raw(), b.on(Device::cpu()).raw(), a.values.bytes()) == 0;
}

/// Makes `next` do the work of `first` too, if their ops allow.
bool absorb(const Trace::Step& first, Trace::Step& next, size_t position) {
  if (first.call.op == nullptr || first.call.op->absorb == nullptr || next.call.op == nullptr) return false;
  const std::optional<Fold> fold = first.call.op->absorb(first.call, next.call, position);
  if (!fold) return false;
  Trace::Step both{{fold->op, first.call.inputs, next.call.output, fold->attributes},
                   {fold->op->name, first.where.layer},
                   first.inputs,
                   next.output};
  for (size_t i = 0; i < next.inputs.size(); ++i) {
    if (i == position) continue;
    both.inputs.push_back(next.inputs[i]);
    both.call.inputs.push_back(next.call.inputs[i]);
  }
  next = std::move(both);
  return true;
}

Tensor run_step(const Trace::Step& step, const Tensors& inputs) {
  const ContextScope scope({nullptr, step.where.layer});
  return step.call.op->run(inputs, step.call.attributes);
}

}  // namespace

Tensor Trace::Constant::on(Device device) const {
  if (!values.defined()) return full(shape, fill, device, dtype);
  return values.device() == device ? values : values.detach().to(device);
}

std::string Trace::obstacle() const {
  if (!untraced.empty()) return untraced + " was made or changed outside any op";
  const auto undescribed = std::ranges::find_if(steps, [](const Step& step) { return step.call.op == nullptr; });
  return undescribed == steps.end() ? "" : undescribed->where.describe() + " has no description";
}

std::optional<Trace::Difference> Trace::difference_from(const Trace& other) const {
  // The values that a trace has dropped leave gaps in its indices, and those may differ.
  std::map<int, int> counterparts{{kAbsent, kAbsent}, {kInput, kInput}};
  if (steps.size() != other.steps.size()) return Difference{{"the model", ""}, false};
  for (size_t s = 0; s < steps.size(); ++s) {
    const Step& own = steps[s];
    const Step& theirs = other.steps[s];
    if (own.call.op != theirs.call.op || own.inputs.size() != theirs.inputs.size() ||
        own.call.attributes.size() != theirs.call.attributes.size())
      return Difference{own.where, false};
    for (size_t i = 0; i < own.inputs.size(); ++i) {
      const bool is_constant = constants.contains(own.inputs[i]) && other.constants.contains(theirs.inputs[i]);
      const bool is_same =
          is_constant ? same_values(constants.at(own.inputs[i]), other.constants.at(theirs.inputs[i]))
                      : counterparts.contains(own.inputs[i]) && counterparts[own.inputs[i]] == theirs.inputs[i];
      if (!is_same) return Difference{own.where, is_constant};
    }
    counterparts[own.output] = theirs.output;
  }
  return std::nullopt;
}

void Trace::fold() {
  const std::vector<int> reads = reads_of(*this);
  std::map<int, const Step*> makers;
  std::vector<bool> absorbed(shapes.size());
  for (Step& step : steps) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const int input = step.inputs[i];
      if (!makers.contains(input) || reads[input] > 1 || !absorb(*makers[input], step, i)) continue;
      absorbed[input] = true;
      break;
    }
    makers[step.output] = &step;
  }
  std::erase_if(steps, [&](const Step& step) { return absorbed[step.output]; });
}

Trace Trace::with_fixed_steps_done(Device device) const {
  Tensors values = constants_on(device);
  Trace rest = *this;
  rest.steps.clear();
  for (const Step& step : steps) {
    if (std::ranges::any_of(step.inputs, [&](int index) { return index != kAbsent && !values[index].defined(); })) {
      rest.steps.push_back(step);
      continue;
    }
    Tensors inputs;
    for (const int index : step.inputs) inputs.push_back(index == kAbsent ? Tensor() : values[index]);
    values[step.output] = run_step(step, inputs);
  }
  rest.constants.clear();
  const std::vector<int> reads = reads_of(rest);
  for (int index = 0; index < std::ssize(values); ++index) {
    if (reads[index] > 0 && values[index].defined())
      rest.constants.emplace(index, Constant{shapes[index], dtypes[index], values[index]});
  }
  return rest;
}

Tensors Trace::constants_on(Device device) const {
  Tensors values(shapes.size());
  for (const auto& [index, constant] : constants) values[index] = constant.on(device);
  return values;
}

Tensors Trace::run(Tensors values, const Tensor& input, const std::function<void(int, const Tensor&)>& watch) const {
  std::vector<int> reads = reads_of(*this);
  values[kInput] = input;
  for (const Step& step : steps) {
    Tensors inputs;
    for (const int index : step.inputs) {
      inputs.push_back(index == kAbsent ? Tensor() : values[index]);
      if (index != kAbsent && --reads[index] == 0) values[index] = {};
    }
    values[step.output] = run_step(step, inputs);
    if (watch) watch(step.output, values[step.output]);
  }
  Tensors results;
  for (const int output : outputs) results.push_back(values[output]);
  return results;
}

}  // namespace dyseg
