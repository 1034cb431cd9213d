// The ops that a function runs, as data. Tiling, folding and export all start from it.
#pragma once

#include <map>

#include <dyseg/framework/module.h>
#include <dyseg/framework/op_description.h>

namespace dyseg {

/// Values are known by their index.
struct Trace {
  static constexpr int kAbsent = -1;
  static constexpr int kInput = 0;

  struct Step {
    OpCall call;  ///< Its op is null if that has no description.
    Context where;
    std::vector<int> inputs;
    int output;
  };

  /// What does not depend on the input.
  struct Constant {
    Tensor on(Device device) const;

    Shape shape;
    DType dtype;
    Tensor values = {};  ///< If undefined, all are `fill`.
    float fill = 0;
  };

  /// Why the steps cannot stand in for the function, or "".
  std::string obstacle() const;
  struct Difference {
    Context where;
    bool is_in_constant;
  };
  /// The first in their ops, in how they are joined, or in their constants. Shapes and attributes do not count.
  std::optional<Difference> difference_from(const Trace& other) const;
  /// Joins each op with those that it can absorb.
  void fold();
  /// The same function, where the results of the steps that do not depend on the input are constants on `device`.
  Trace with_fixed_steps_done(Device device) const;
  /// A tensor for each value, of which only the constants are defined.
  Tensors constants_on(Device device) const;
  /// `values` are from constants_on(). Each result is shown to `watch`, and freed after its last use.
  Tensors run(Tensors values, const Tensor& input,
              const std::function<void(int, const Tensor&)>& watch = nullptr) const;

  std::vector<Shape> shapes;
  std::vector<DType> dtypes;
  std::map<int, Constant> constants;
  std::vector<Step> steps;  ///< Only those that the outputs need.
  std::vector<int> outputs;
  std::string untraced = {};  ///< Names the first use of a value that no op has made.
};

/// Tensors that a function may use, each with the one that has its values.
using StandIns = std::vector<std::pair<Tensor, Tensor>>;

/// Runs `function` on `input`, which is meant to be on the meta device.
Trace trace_of(const std::function<Tensors(const Tensor&)>& function, const Tensor& input,
               const StandIns& weights = {});
bool is_tracing();

/// Within its scope, a module is in evaluation mode and its tensors are on the meta device, so that it runs on shapes.
class ModuleOnMeta {
 public:
  explicit ModuleOnMeta(Module& module);
  ~ModuleOnMeta();  // NOLINT(bugprone-exception-escape)
  ModuleOnMeta(const ModuleOnMeta&) = delete;
  ModuleOnMeta& operator=(const ModuleOnMeta&) = delete;

  /// For trace_of(). A trace without values runs on the meta device.
  StandIns weights(bool with_values) const;

 private:
  Module& module_;
  bool was_training_;
  StandIns weights_;
};

}  // namespace dyseg
