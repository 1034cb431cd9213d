// Makes a trace, by watching a function run.
#include <set>

#include <dyseg/framework/graph/trace.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/support/at_scope_end.h>
#include <dyseg/framework/support/thread_modes.h>

namespace dyseg {

class Tracer {
 public:
  int add(const Tensor& tensor) {
    trace_.shapes.push_back(tensor.shape());
    trace_.dtypes.push_back(tensor.dtype());
    return name(tensor, static_cast<int>(trace_.shapes.size()) - 1);
  }

  int add_constant(const Tensor& tensor, const Tensor& values, float fill = 0) {
    const int index = add(tensor);
    trace_.constants.emplace(index, Trace::Constant{tensor.shape(), tensor.dtype(), values, fill});
    return index;
  }

  /// Now, because the op may write to an input.
  void start_step(const Op& op) {
    std::vector<int>& inputs = inputs_[&op] = {};
    for (const Tensor& input : op.inputs()) inputs.push_back(index_of(input));
  }

  void finish_step(const Op& op, const Tensor& output) {
    const int index = add(output);
    trace_.steps.push_back({op.call(output), {op.name(), Context::current().layer}, inputs_.at(&op), index});
  }

  void add_copy(const Tensor& copy, const Tensor& original, int64_t first) {
    const int index = index_of(original);
    const auto constant = trace_.constants.find(index);
    if (copy.shape() == original.shape()) {
      name(copy, index);
    } else if (constant != trace_.constants.end()) {
      const Trace::Constant whole = constant->second;
      modes().tracer = nullptr;
      const AtScopeEnd resumes([this] { modes().tracer = this; });
      add_constant(copy, whole.values.defined() ? whole.values.elements(first, copy.shape()) : Tensor(), whole.fill);
    }
  }

  Trace finish(const Tensor& output) && {
    trace_.output = index_of(output);
    std::set<int> used{trace_.output};
    if (unknown_.contains(trace_.output)) trace_.untraced = "the model's result";
    for (size_t s = trace_.steps.size(); s-- > 0;) {
      const Trace::Step& step = trace_.steps[s];
      if (!used.contains(step.output)) continue;
      for (const int input : step.inputs) {
        used.insert(input);
        if (unknown_.contains(input)) trace_.untraced = "an input of " + step.where.describe();
      }
    }
    std::erase_if(trace_.steps, [&](const Trace::Step& step) { return !used.contains(step.output); });
    std::erase_if(trace_.constants, [&](const auto& constant) { return !used.contains(constant.first); });
    return std::move(trace_);
  }

 private:
  /// One shape in which a piece of memory has been seen, and how often that had been written by then.
  struct Sighting {
    Shape shape;
    uint64_t version;
    int index;
  };

  int name(const Tensor& tensor, int index) {
    std::vector<Sighting>& sightings = seen_[tensor.impl().storage];
    sightings.insert(sightings.begin(), {tensor.shape(), tensor.impl().storage->version, index});
    return index;
  }

  int index_of(const Tensor& tensor) {
    if (!tensor.defined()) return Trace::kAbsent;
    for (const auto& [shape, version, index] : seen_[tensor.impl().storage]) {
      if (shape == tensor.shape() && version == tensor.impl().storage->version) return index;
    }
    if (tensor.device() != Device::meta()) return add_constant(tensor, tensor);
    return *unknown_.insert(add(tensor)).first;
  }

  Trace trace_;
  std::map<std::weak_ptr<Storage>, std::vector<Sighting>, std::owner_less<>> seen_;
  std::set<int> unknown_;
  std::map<const Op*, std::vector<int>> inputs_;
};

Trace trace_of(const std::function<Tensor(const Tensor&)>& function, const Tensor& input,
               const std::vector<std::pair<Tensor, Tensor>>& weights) {
  Tracer tracer;
  tracer.add(input);
  for (const auto& [stand_in, values] : weights) tracer.add_constant(stand_in, values);
  const NoGrad no_grad;
  const AtScopeEnd restores([outer = std::exchange(modes().tracer, &tracer)] { modes().tracer = outer; });
  const Tensor output = function(input);
  return std::move(tracer).finish(output);
}

void tracing::note_start(const Op& op) {
  if (modes().tracer != nullptr) modes().tracer->start_step(op);
}

void tracing::note_result(const Op& op, const Tensor& output) {
  if (modes().tracer != nullptr) modes().tracer->finish_step(op, output);
}

void tracing::note_filled(const Tensor& tensor, float fill) {
  if (modes().tracer != nullptr) modes().tracer->add_constant(tensor, {}, fill);
}

void tracing::note_values(const Tensor& tensor, const std::function<Tensor()>& values) {
  if (modes().tracer != nullptr && tensor.device() == Device::meta()) modes().tracer->add_constant(tensor, values());
}

void tracing::note_copy(const Tensor& copy, const Tensor& original, int64_t first) {
  if (modes().tracer != nullptr) modes().tracer->add_copy(copy, original, first);
}

}  // namespace dyseg
