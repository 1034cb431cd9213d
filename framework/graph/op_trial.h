// Values for an op's test cases, which the op table and `dyseg selfcheck` share.
#pragma once

#include <dyseg/framework/op_description.h>
#include <dyseg/framework/random.h>

namespace dyseg {

/// Floats, so that an op and its reference see the same.
exact::Array draw_values(const OpCase::Input& input, RandomKey key);
Tensor tensor_of(const exact::Array& array, Device device);

struct OpTrial {
  /// With `bf16`, the values are exact in bfloat16.
  OpTrial(const OpDescription& description, const OpCase& test_case, Device device, bool bf16);

  /// With `dtype`, for the inputs that may have it.
  Tensor run(DType dtype = DType::Float32) const;
  exact::Array expected() const { return op.reference(arrays, given.attributes); }

  const OpDescription& op;
  OpCase given;
  std::string name;  ///< With its shapes and attributes.
  RandomKey key{0};
  exact::Arrays arrays;
  Tensors leaves;
};

}  // namespace dyseg
