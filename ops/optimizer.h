#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// Some elements of one parameter, with all that an update reads. One launch takes the pieces of all parameters.
struct UpdatePiece {
  static constexpr int64_t kLongest = 8192;

  float* weight;
  const float* gradient;
  float* slots[2];
  int64_t count;
  float factors[2];  ///< What the optimiser makes of the parameter's step count.
};

class DivergenceGuard;
class Trainee;

namespace detail {
struct RoundedPiece;
}

class Optimizer {
 public:
  static constexpr const char* kKind = "optimizer";
  virtual ~Optimizer() = default;

  /// Updates, in place, each parameter that has a gradient; none, once `guard` has seen a bad loss.
  void step(const NamedTensors& parameters, double learning_rate, const DivergenceGuard* guard = nullptr);

  /// "<parameter>.<slot>" for each running average, and "<parameter>.steps".
  NamedTensors state() const;
  /// Throws InputError if `state` was not written by this kind of optimiser for these parameters.
  void load_state(NamedTensors state, const NamedTensors& parameters);

 protected:
  /// `slot_names` name the one or two tensors kept for each parameter, which start at zero.
  explicit Optimizer(std::vector<std::string> slot_names) : slot_names_(std::move(slot_names)) {}

  struct Pieces {
    Device device;
    const UpdatePiece* pieces;
    int64_t count;
    const int64_t* halted;  ///< Null, or a DivergenceGuard's flag.
    /// For the built-in optimisers.
    std::function<double()> live_rate = nullptr;
    const detail::RoundedPiece* rounded = nullptr;
  };

  /// `steps` includes the one being taken.
  virtual std::array<float, 2> factors(int64_t /*steps*/) const { return {}; }
  virtual void update(const Pieces& pieces, double learning_rate) const = 0;

 private:
  friend class Trainee;
  class Tables;

  struct History {
    std::vector<Tensor> slots;
    int64_t steps = 0;
  };

  /// The rate is a live value.
  void step_at(const NamedTensors& parameters, const std::function<double()>& rate, const DivergenceGuard* guard);

  std::vector<std::string> slot_names_;
  std::map<std::string, History> histories_;
};

}  // namespace dyseg
