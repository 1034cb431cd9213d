#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <dyseg/framework/cuda/libraries.h>
#include <dyseg/framework/tensor.h>

namespace dyseg::cuda {

/// An object of cuDNN's graph API. Copies share it, and it keeps alive the descriptors that it refers to.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    DYSEG_CUDNN(cudnnBackendCreateDescriptor, type, &created);
    handle_.reset(created, DYSEG_LOADED(Cudnn, cudnnBackendDestroyDescriptor));
  }

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class T>
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    DYSEG_CUDNN(cudnnBackendSetAttribute, get(), name, type, std::ssize(values),
                static_cast<const void*>(values.data()));
    return *this;
  }
  template <class T>
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, std::vector<T>{value});
  }
  Descriptor& set(Attribute name, const std::vector<int64_t>& values) { return set(name, CUDNN_TYPE_INT64, values); }
  Descriptor& set(Attribute name, const Descriptor& part) { return set_parts(name, {part}); }
  Descriptor& set_parts(Attribute name, const std::vector<Descriptor>& parts) {
    std::vector<cudnnBackendDescriptor_t> handles;
    handles.reserve(parts.size());
    for (const Descriptor& part : parts) handles.push_back(parts_.emplace_back(part).get());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
  }

  /// Fills `values`, and returns how many cuDNN wrote.
  int64_t read(Attribute name, cudnnBackendAttributeType_t type, int64_t capacity, void* values) const {
    int64_t count = 0;
    DYSEG_CUDNN(cudnnBackendGetAttribute, get(), name, type, capacity, &count, values);
    return count;
  }

  Descriptor& finalize() {
    DYSEG_CUDNN(cudnnBackendFinalize, get());
    return *this;
  }
  bool try_finalize() const { return DYSEG_LOADED(Cudnn, cudnnBackendFinalize)(get()) == CUDNN_STATUS_SUCCESS; }

 private:
  std::vector<Descriptor> parts_;  // Declared first, so that they outlive the handle.
  std::shared_ptr<void> handle_;
};

// What the graphs of convolution and attention are made of.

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
