#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

using Metadata = std::map<std::string, std::string>;

/// Tensors are read onto the CPU. float16 and float64 become float32.
struct WeightFile {
  NamedTensors tensors;
  Metadata metadata;
  bool is_from_paddle = false;  ///< Which stores a linear layer as [in, out], unlike PyTorch.
};

WeightFile read_safetensors(const std::string& path);
/// Without reading any tensor.
Metadata read_safetensors_metadata(const std::string& path);
/// Atomic and durable. Elements are written in logical order, and equal content gives equal bytes.
void write_safetensors(const std::string& path, const WeightFile& content);

/// Reads a state dict that paddle.save wrote. The pickle is parsed as data; nothing in it is run.
NamedTensors read_pdparams(const std::string& path);

/// Either format, told apart by content.
WeightFile read_weights(const std::string& path);

// Turns the bytes of an array in a weight file into a tensor.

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
