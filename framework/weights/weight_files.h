#pragma once

#include <map>
#include <string>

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

}  // namespace dyseg
