#include <dyseg/framework/profiler.h>
#include <dyseg/ops/optimizer.h>

namespace dyseg {

void Optimizer::step(const NamedTensors& parameters, double learning_rate) {
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.grad().defined()) continue;
    const ContextScope scope({"optimizer", name});
    const TimedWork timed(Phase::Update);
    History& history = histories_[name];
    while (history.slots.size() < slot_names_.size())
      history.slots.push_back(zeros(parameter.shape(), parameter.device()));
    ++history.steps;
    update(parameter, history, learning_rate);
  }
}

NamedTensors Optimizer::state() const {
  NamedTensors state;
  for (const auto& [name, history] : histories_) {
    state.emplace(name + ".steps", from_vector<int64_t>({}, {history.steps}));
    for (size_t i = 0; i < slot_names_.size(); ++i) state.emplace(name + "." + slot_names_[i], history.slots[i]);
  }
  return state;
}

void Optimizer::load_state(const NamedTensors& state, const NamedTensors& parameters) {
  NamedTensors unused = state;
  const auto take = [&](const std::string& name, const Shape& shape, DType dtype) {
    const auto entry = unused.extract(name);
    if (entry.empty() || entry.mapped().shape() != shape || entry.mapped().dtype() != dtype) {
      throw InputError("the optimiser needs a tensor '{}' of shape {}. Resume with the run's own optimiser.", name,
                       shape);
    }
    return entry.mapped();
  };
  std::map<std::string, History> loaded;
  for (const auto& [name, parameter] : parameters) {
    if (!state.contains(name + ".steps")) continue;
    History& history = loaded[name];
    history.steps = take(name + ".steps", {}, DType::Int64).to_vector<int64_t>()[0];
    for (const std::string& slot : slot_names_) {
      history.slots.push_back(
          take(fmt::format("{}.{}", name, slot), parameter.shape(), DType::Float32).to(parameter.device()).clone());
    }
  }
  if (!unused.empty()) {
    throw InputError("the optimiser has no use for tensor '{}'. Resume with the run's own optimiser.",
                     unused.begin()->first);
  }
  histories_ = std::move(loaded);
}

}  // namespace dyseg
