// Turns the bytes of an array in a weight file into a tensor.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

struct StoredType {
  enum class Widening { None, FromHalf, FromDouble };

  std::string_view safetensors_name, numpy_name;
  size_t size;
  DType dtype;  ///< Of the tensor that it is read into.
  Widening widening = Widening::None;

  static const StoredType& of(DType dtype);
  /// By either name. Throws Error if dyseg cannot read the type.
  static const StoredType& named(std::string_view name);
};

/// The shape, once it is known to describe exactly `bytes` bytes: a header that lies allocates nothing.
Shape checked_shape(const std::vector<int64_t>& extents, const StoredType& type, uint64_t bytes);

/// A CPU tensor from little-endian elements in logical order. `elements` must be aligned for the type.
Tensor decode_array(const Shape& shape, const StoredType& type, const void* elements);

}  // namespace dyseg
