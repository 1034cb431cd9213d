#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <dyseg/framework/device.h>
#include <dyseg/framework/dtype.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/shape.h>

namespace dyseg {

struct TensorImpl;

/// A shared handle to a dense array. Shapes are logical (NCHW); four-axis tensors are stored channels-last.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<TensorImpl> impl) : impl_(std::move(impl)) {}

  bool defined() const { return impl_ != nullptr; }
  const Shape& shape() const;
  int rank() const { return shape().rank(); }
  int64_t size(int axis) const { return shape()[axis]; }
  int64_t count() const { return shape().count(); }
  /// The last two extents.
  Size2 plane() const { return {size(rank() - 2), size(rank() - 1)}; }
  size_t bytes() const { return static_cast<size_t>(count()) * size_of(dtype()); }
  DType dtype() const;
  Device device() const;

  /// The elements in storage order, in the device's memory. Throws if they are not of type T.
  template <class T = float>
  const T* data() const {
    require(dtype_of<T>());
    return static_cast<const T*>(raw());
  }
  /// As data(), and counts as a write: a backward pass that saved the old values will refuse to run.
  template <class T = float>
  T* mutable_data() const {
    require(dtype_of<T>());
    return static_cast<T*>(mutable_raw());
  }
  const void* raw() const;
  void* mutable_raw() const;

  // Of these five, only detach() stops the gradient.

  /// The values on `device`. Shares memory if they are there already.
  Tensor to(Device device) const;

  Tensor clone() const;
  /// The same memory, outside the graph.
  Tensor detach() const;
  /// The same memory in storage order under another shape.
  Tensor view(const Shape& shape) const;

  /// A copy of the stored elements from `first` on, as many as `shape` has.
  Tensor elements(int64_t first, const Shape& shape) const;

  /// The elements in logical order. Waits for the device.
  template <class T = float>
  std::vector<T> to_vector() const {
    require(dtype_of<T>());
    std::vector<T> values(static_cast<size_t>(count()));
    read_logical(values.data());
    return values;
  }
  /// The only element. Waits for the device.
  float item() const;
  /// Copies all elements, in logical order, to or from host memory.
  void read_logical(void* destination) const;
  void write_logical(const void* source) const;

  bool requires_grad() const;
  /// Makes a leaf tensor trainable (false) or frozen (true). New tensors are frozen; parameters are trainable.
  void set_stop_gradient(bool stop) const;
  /// What backward calls have summed since clear_grad(); undefined if none reached this leaf.
  const Tensor& grad() const;
  void clear_grad() const;
  /// Adds d(this)/d(leaf) to every trainable leaf, and frees the graph. `seed` may be left out for one element.
  void backward(const Tensor& seed = {}) const;

  TensorImpl& impl() const;

 private:
  void require(DType expected) const;

  std::shared_ptr<TensorImpl> impl_;
};

using Tensors = std::vector<Tensor>;
using NamedTensors = std::map<std::string, Tensor>;

Tensor empty(const Shape& shape, Device device, DType dtype = DType::Float32);
inline Tensor empty_like(const Tensor& x) { return empty(x.shape(), x.device(), x.dtype()); }
Tensor full(const Shape& shape, float value, Device device, DType dtype = DType::Float32);
inline Tensor zeros(const Shape& shape, Device device, DType dtype = DType::Float32) {
  return full(shape, 0, device, dtype);
}

/// A tensor from elements in logical order.
template <class T = float>
Tensor from_vector(const Shape& shape, const std::vector<T>& values, Device device = Device::cpu()) {
  DYSEG_CHECK(shape.count() == std::ssize(values), "shape {} needs {} values, not {}", shape, shape.count(),
              values.size());
  Tensor result = empty(shape, device, dtype_of<T>());
  result.write_logical(values.data());
  return result;
}

/// A tensor on the CPU whose elements, in storage order, are another library's. It keeps `owner` alive. Backward never
/// writes to them.
Tensor borrow(void* elements, const Shape& shape, DType dtype, std::shared_ptr<void> owner);

/// The values as another type, or x itself. Between floating types, the gradient passes.
Tensor cast(const Tensor& x, DType dtype);
/// total += addend, in place and outside the graph.
void accumulate(const Tensor& total, const Tensor& addend);

}  // namespace dyseg
