#pragma once

#include <functional>
#include <string>
#include <vector>

#include <dyseg/framework/op.h>

namespace dyseg {

/// The elementary ops that lead from a function's input to its output. Values are known by their index.
struct Trace {
  static constexpr int kAbsent = -1;
  static constexpr int kInput = 0;

  struct Step {
    /// The first attribute of that name.
    double operator[](std::string_view attribute) const;

    std::string op, where;
    std::vector<int> inputs;
    std::vector<Attribute> attributes;
    int output;
  };

  std::vector<Tensor> values;  ///< Those that are neither the input nor a step's output are constants.
  std::vector<Step> steps;
  int output = kInput;
};

/// Runs `function` on images of two sizes. Throws InputError unless both runs take the same steps with the same
/// constants, as a function must if one graph is to serve every size.
Trace trace_for_any_size(const std::function<Tensor(const Tensor&)>& function, int64_t channels, Device device);

}  // namespace dyseg
