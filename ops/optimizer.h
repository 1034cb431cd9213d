#pragma once

#include <string>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

class Optimizer {
 public:
  static constexpr const char* kKind = "optimizer";

  virtual ~Optimizer() = default;

  /// Updates, in place, each parameter that has a gradient.
  void step(const NamedTensors& parameters, double learning_rate);

  /// "<parameter>.<slot>" for each running average, and "<parameter>.steps".
  NamedTensors state() const;
  /// Throws InputError if `state` was not written by this kind of optimiser for these parameters.
  void load_state(const NamedTensors& state, const NamedTensors& parameters);

 protected:
  /// `slot_names` name the tensors kept for each parameter, which start at zero.
  explicit Optimizer(std::vector<std::string> slot_names) : slot_names_(std::move(slot_names)) {}

  struct History {
    std::vector<Tensor> slots;
    int64_t steps = 0;  ///< Including the one being taken.
  };
  virtual void update(const Tensor& parameter, const History& history, double learning_rate) const = 0;

 private:
  std::vector<std::string> slot_names_;
  std::map<std::string, History> histories_;
};

}  // namespace dyseg
