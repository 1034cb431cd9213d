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

namespace detail {
/// Beside an UpdatePiece on a GPU's tuned path. Either may be null.
struct Bf16Piece {
  const BFloat16* gradient;  ///< In the place of the piece's.
  BFloat16* weight;          ///< The copy to keep current.
};
}  // namespace detail

class Optimizer {
 public:
  static constexpr const char* kKind = "optimizer";
  virtual ~Optimizer() = default;

  /// Updates, in place, each parameter that has a gradient; none, once `guard` has seen a bad loss.
  void step(const NamedTensors& parameters, double learning_rate, const DivergenceGuard* guard = nullptr);

  /// The same for a step that a graph replays: `rate` is asked each time.
  void step_at(const NamedTensors& parameters, const std::function<double()>& rate, const DivergenceGuard* guard);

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
    std::function<double()> live_rate;
    const detail::Bf16Piece* bf16;
  };

  /// `steps` includes the one being taken.
  virtual std::array<float, 2> factors(int64_t /*steps*/) const { return {}; }
  /// By update_all(), which reads the rate on the device.
  virtual void update(const Pieces& pieces) const = 0;

 private:
  class Tables;

  struct History {
    std::vector<Tensor> slots;
    int64_t steps = 0;
  };

  std::vector<std::string> slot_names_;
  std::map<std::string, History> histories_;
};

}  // namespace dyseg
