#pragma once

#include <string>

#include "ops/reference.h"

namespace dyseg::test {

struct Input {
  enum class Kind {
    Normal,    ///< Trainable.
    Positive,  ///< Trainable, from 0.5 to 1.5.
    Fixed,     ///< As Positive, without a gradient.
    Classes,   ///< int32 below `classes`.
    Labels,    ///< As Classes, with a quarter set to 255.
  };

  Input(std::initializer_list<int64_t> extents) : shape(extents) {}
  Input(const Shape& extents, Kind of_kind = Kind::Normal, int class_count = 0)  // NOLINT(google-explicit-constructor)
      : shape(extents), kind(of_kind), classes(class_count) {}

  Shape shape;
  Kind kind = Kind::Normal;
  int classes = 0;
};

using Tensors = std::vector<Tensor>;
using Arrays = std::vector<reference::Array>;

/// A row of the op table. The tests compare `op` with `reference`, and its gradients with the reference's central
/// differences, on every device.
struct OpCase {
  std::string name;
  std::vector<Input> inputs;
  std::function<Tensor(const Tensors&)> op;
  std::function<reference::Array(const Arrays&)> reference;
  bool differentiable = true;
};

const std::vector<OpCase>& op_cases();

}  // namespace dyseg::test
