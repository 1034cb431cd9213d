// What the graphs of convolution and attention are made of.
#pragma once

#include <map>
#include <optional>

#include <dyseg/framework/cuda/cudnn/descriptor.h>
#include <dyseg/framework/tensor.h>

namespace dyseg::cuda {

struct StridedLayout {
  std::vector<int64_t> extents, strides;
};

/// A virtual tensor is handed from one operation to the next, and never stored. One by value is a number on the host.
enum class Held { OnDevice, Virtual, ByValue };

Descriptor describe_tensor(const StridedLayout& layout, DType dtype, int64_t id, Held held = Held::OnDevice);
Descriptor describe_pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const std::optional<Descriptor>& second,
                              const Descriptor& y);
/// `handle` may be null.
Descriptor describe_operations(const std::vector<Descriptor>& operations, cudnnHandle_t handle);

/// By the tensors' ids.
using Addresses = std::map<int64_t, const void*>;
Descriptor describe_addresses(const Addresses& addresses, const Tensor& workspace);

}  // namespace dyseg::cuda
