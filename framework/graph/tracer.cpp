// Makes a trace, by watching a function run.
#include <set>

#include <dyseg/framework/graph/trace.h>
#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/memory/tensor_impl.h>

namespace dyseg {

namespace {

class Tracer : public Observer {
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
  void on_op_start(const Op& op) override {
    std::vector<int>& inputs = inputs_[&op] = {};
    for (const Tensor& input : op.inputs()) inputs.push_back(index_of(input));
  }

  void on_op_result(const Op& op, const Tensor& output) override {
    const int index = add(output);
    trace_.steps.push_back({op.call(output), {op.name(), Context::current().layer}, inputs_.at(&op), index});
  }

  void on_filled(const Tensor& tensor, float value) override { add_constant(tensor, {}, value); }

  void on_written(const Tensor& tensor, const std::function<Tensor()>& values) override {
    if (tensor.device() == Device::meta()) add_constant(tensor, values());
  }

  void on_copied(const Tensor& copy, const Tensor& original, int64_t first) override {
    const int index = index_of(original);
    const auto constant = trace_.constants.find(index);
    if (copy.shape() == original.shape()) {
      name(copy, index);
    } else if (constant != trace_.constants.end()) {
      const Trace::Constant whole = constant->second;
      const auto paused = pause();
      add_constant(copy, whole.values.defined() ? whole.values.elements(first, copy.shape()) : Tensor(), whole.fill);
    }
  }

  Trace finish(const Tensors& outputs) && {
    for (const Tensor& output : outputs) {
      if (unknown_.contains(trace_.outputs.emplace_back(index_of(output)))) trace_.untraced = "the model's result";
    }
    std::set<int> used(trace_.outputs.begin(), trace_.outputs.end());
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

}  // namespace

Trace trace_of(const std::function<Tensors(const Tensor&)>& function, const Tensor& input, const StandIns& weights) {
  Tracer tracer;
  tracer.add(input);
  for (const auto& [stand_in, values] : weights) tracer.add_constant(stand_in, values);
  const NoGrad no_grad;
  const Tensors outputs = function(input);
  return std::move(tracer).finish(outputs);
}

bool is_tracing() { return Observer::find<Tracer>() != nullptr; }

ModuleOnMeta::ModuleOnMeta(Module& module) : module_(module), was_training_(module.training()) {
  // No process can map it, and the meta allocator does not count it.
  void* const nowhere = reinterpret_cast<void*>(uintptr_t{1} << 59);  // NOLINT(performance-no-int-to-ptr)
  for (const auto& [name, tensor] : module.state()) weights_.emplace_back(tensor, tensor.detach());
  for (const auto& [tensor, values] : weights_)
    tensor.impl().storage = std::make_shared<Storage>(Device::meta(), nowhere, nullptr);
  if (was_training_) module.set_training(false);
}

ModuleOnMeta::~ModuleOnMeta() {  // NOLINT(bugprone-exception-escape): the tensors are defined.
  for (const auto& [tensor, values] : weights_) tensor.impl().storage = values.impl().storage;
  if (was_training_) module_.set_training(true);
}

StandIns ModuleOnMeta::weights(bool with_values) const {
  StandIns pairs;
  for (const auto& [tensor, values] : weights_)
    pairs.emplace_back(tensor.detach(), with_values ? values : tensor.detach());
  return pairs;
}

}  // namespace dyseg
