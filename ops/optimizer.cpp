#include <dyseg/framework/graph/bf16_weights.h>
#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/replay/live_values.h>
#include <dyseg/ops/optim/all_tensors.h>
#include <dyseg/ops/optimizer.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {

/// The pieces of one step.
class Optimizer::Tables {
 public:
  /// `copy` may be undefined.
  void add(const Tensor& parameter, const Tensor& gradient, const Tensor& copy, History& history) {
    float* weight = parameter.mutable_data();
    parameter.raw();  // It is read too, which a launch counter must see.
    std::array<float*, 2> slots{};
    for (size_t i = 0; i < history.slots.size(); ++i) {
      slots.at(i) = history.slots[i].mutable_data();
      history.slots[i].raw();
    }
    const float* exact = is_bfloat16(gradient) ? nullptr : gradient.data();
    const detail::Bf16Piece whole{is_bfloat16(gradient) ? gradient.data<BFloat16>() : nullptr,
                                  copy.defined() ? copy.mutable_data<BFloat16>() : nullptr};
    for (int64_t first = 0; first < parameter.count(); first += UpdatePiece::kLongest) {
      const auto from = [first](auto* values) { return values == nullptr ? nullptr : values + first; };
      const int64_t count = std::min(UpdatePiece::kLongest, parameter.count() - first);
      pieces.push_back({from(weight), from(exact), {from(slots[0]), from(slots[1])}, count, {}});
      bf16.push_back({from(whole.gradient), from(whole.weight)});
    }
    ends.emplace_back(&history, pieces.size());
  }

  void write_pieces(const Optimizer& optimizer, UpdatePiece* to) const {
    size_t i = 0;
    for (const auto& [history, end] : ends) {
      const auto by_step = optimizer.factors(history->steps + 1);
      for (; i < end; ++i) {
        to[i] = pieces[i];
        std::ranges::copy(by_step, to[i].factors);
      }
    }
  }

  std::vector<UpdatePiece> pieces;
  std::vector<detail::Bf16Piece> bf16;
  std::vector<std::pair<History*, size_t>> ends;  ///< Of each parameter's pieces.
};

void Optimizer::step(const NamedTensors& parameters, double learning_rate, const DivergenceGuard* guard) {
  step_at(
      parameters, [learning_rate] { return learning_rate; }, guard);
}

void Optimizer::step_at(const NamedTensors& parameters, const std::function<double()>& rate,
                        const DivergenceGuard* guard) {
  const ContextScope scope({"optimizer", ""});
  const auto work = observed_work(Phase::Update);
  std::vector<std::pair<Tensor, History*>> stepped;
  for (const auto& [name, parameter] : parameters) {
    if (!unconverted_gradient(parameter).defined()) continue;
    DYSEG_CHECK(stepped.empty() || parameter.device() == stepped[0].first.device(),
                "'{}' is on another device than the rest", name);
    std::vector<Tensor>& slots = stepped.emplace_back(parameter, &histories_[name]).second->slots;
    while (slots.size() < slot_names_.size()) slots.push_back(zeros(parameter.shape(), parameter.device()));
  }
  if (stepped.empty()) return;
  const Device device = stepped[0].first.device();
  const bool rounds = on_tuned_path(stepped[0].first);

  const auto tables = std::make_shared<Tables>();
  std::vector<Tensor> with_copies;
  for (const auto& [parameter, history] : stepped) {
    const Tensor copy = rounds ? current_bf16_copy(parameter) : Tensor();
    if (copy.defined()) with_copies.push_back(parameter);
    tables->add(parameter, rounds ? unconverted_gradient(parameter) : parameter.grad(), copy, *history);
  }
  const auto count = std::ssize(tables->pieces);
  const Tensor pieces = live_values(device, count * sizeof(UpdatePiece), [this, tables](void* to) {
    tables->write_pieces(*this, static_cast<UpdatePiece*>(to));
  });
  const Tensor bf16 = !rounds ? Tensor() : live_values(device, count * sizeof(detail::Bf16Piece), [tables](void* to) {
    std::ranges::copy(tables->bf16, static_cast<detail::Bf16Piece*>(to));
  });
  // Nothing changes before the launch, so a step that runs out of memory leaves a state that can be saved.
  update({device, values_in<UpdatePiece>(pieces), count, guard == nullptr ? nullptr : guard->flag(), rate,
          rounds ? values_in<detail::Bf16Piece>(bf16) : nullptr});
  for (const Tensor& parameter : with_copies) keep_bf16_copy_current(parameter);
  at_each_run(device, [tables] {
    for (const auto& [history, end] : tables->ends) ++history->steps;
  });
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
