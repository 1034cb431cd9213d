#include <dyseg/framework/profiler.h>
#include <dyseg/framework/tally.h>
#include <dyseg/ops/divergence_guard.h>
#include <dyseg/ops/optimizer.h>

namespace dyseg {

void Optimizer::step(const NamedTensors& parameters, double learning_rate, const DivergenceGuard* guard) {
  const ContextScope scope({"optimizer", ""});
  const TimedWork timed(Phase::Update);
  std::vector<UpdatePiece> pieces;
  std::vector<History*> stepped;
  Device device;
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.grad().defined()) continue;
    DYSEG_CHECK(stepped.empty() || parameter.device() == device, "'{}' is on another device than the rest", name);
    device = parameter.device();
    History& history = *stepped.emplace_back(&histories_[name]);
    while (history.slots.size() < slot_names_.size()) history.slots.push_back(zeros(parameter.shape(), device));
    const auto by_step = factors(history.steps + 1);
    for (int64_t first = 0; first < parameter.count(); first += UpdatePiece::kLongest) {
      const auto slot = [&](size_t i) {
        return i < history.slots.size() ? history.slots[i].mutable_data() + first : nullptr;
      };
      pieces.push_back({parameter.mutable_data() + first,
                        parameter.grad().data() + first,
                        {slot(0), slot(1)},
                        std::min(UpdatePiece::kLongest, parameter.count() - first),
                        {by_step[0], by_step[1]}});
    }
  }
  if (pieces.empty()) return;
  const Tensor table = empty({std::ssize(pieces), sizeof(UpdatePiece)}, device, DType::UInt8);
  table.write_logical(pieces.data());
  for (const auto& [name, parameter] : parameters) {  // The kernel finds these through the table.
    if (!parameter.grad().defined()) continue;
    Tally::note_address(parameter.grad(), false);
    for (const bool for_writing : {false, true}) {
      Tally::note_address(parameter, for_writing);
      for (const Tensor& slot : histories_[name].slots) Tally::note_address(slot, for_writing);
    }
  }
  // Nothing has changed up to here, so a step that runs out of memory leaves a state that can be saved.
  update(
      {device, static_cast<const UpdatePiece*>(table.raw()), table.size(0), guard == nullptr ? nullptr : guard->flag()},
      learning_rate);
  for (History* history : stepped) ++history->steps;
}

NamedTensors Optimizer::state() const {
  NamedTensors state;
  for (const auto& [name, history] : histories_) {
    if (history.steps == 0) continue;
    state.emplace(name + ".steps", from_vector<int64_t>({}, {history.steps}));
    for (size_t i = 0; i < slot_names_.size(); ++i) state.emplace(name + "." + slot_names_[i], history.slots[i]);
  }
  return state;
}

void Optimizer::load_state(NamedTensors state, const NamedTensors& parameters) {
  const auto take = [&](const std::string& name, const Shape& shape, DType dtype) {
    const auto entry = state.extract(name);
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
  if (!state.empty()) {
    throw InputError("the optimiser has no use for tensor '{}'. Resume with the run's own optimiser.",
                     state.begin()->first);
  }
  histories_ = std::move(loaded);
}

}  // namespace dyseg
