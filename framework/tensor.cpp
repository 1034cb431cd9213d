#include <algorithm>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {
namespace {

/// Transposes each of `batch` matrices of rows x columns elements, in tiles that stay in the cache.
template <class T>
void transpose(const T* source, T* destination, int64_t batch, int64_t rows, int64_t columns) {
  constexpr int64_t kTile = 32;
  for (int64_t n = 0; n < batch; ++n, source += rows * columns, destination += rows * columns) {
    for (int64_t top = 0; top < rows; top += kTile) {
      for (int64_t c = 0; c < columns; ++c) {
        for (int64_t r = top; r < std::min(top + kTile, rows); ++r) destination[c * rows + r] = source[r * columns + c];
      }
    }
  }
}

void transpose(DType dtype, const void* source, void* destination, int64_t batch, int64_t rows, int64_t columns) {
  dispatch(dtype, [&]<class T>(T) {
    transpose(static_cast<const T*>(source), static_cast<T*>(destination), batch, rows, columns);
  });
}

}  // namespace

Observer*& Observer::latest() {
  thread_local Observer* observer = nullptr;
  return observer;
}

Storage::Storage(Device where, size_t bytes)
    : device(where), allocator(&backend(where).allocator()), address(allocator->allocate(bytes)) {}

Storage::~Storage() {  // NOLINT(bugprone-exception-escape)
  Observer::notify(&Observer::on_freed, *this);
  if (allocator != nullptr) allocator->free(address);
}

Tensor empty(const Shape& shape, Device device, DType dtype) {
  const size_t bytes = static_cast<size_t>(shape.count()) * size_of(dtype);
  std::shared_ptr<Storage> storage;
  Observer::notify(&Observer::on_allocating, device, bytes, storage);
  return tensor_on(storage ? std::move(storage) : std::make_shared<Storage>(device, bytes), shape, dtype);
}

Tensor borrow(void* elements, const Shape& shape, DType dtype, std::shared_ptr<void> owner) {
  auto storage = std::make_shared<Storage>(Device::cpu(), elements, std::move(owner));
  storage->is_borrowed = true;
  return tensor_on(std::move(storage), shape, dtype);
}

TensorImpl& Tensor::impl() const {
  DYSEG_CHECK(defined(), "the tensor is undefined");
  return *impl_;
}

const Shape& Tensor::shape() const { return impl().shape; }
DType Tensor::dtype() const { return impl().dtype; }
Device Tensor::device() const { return impl().storage->device; }

const void* Tensor::raw() const {
  Observer::notify(&Observer::on_address_taken, *this, false);
  return impl().storage->address;
}

void* Tensor::mutable_raw() const {
  Observer::notify(&Observer::on_address_taken, *this, true);
  ++impl().storage->version;
  impl_->storage->bf16_is_current = false;
  return impl_->storage->address;
}

void Tensor::require(DType expected) const {
  DYSEG_CHECK(dtype() == expected, "tensor {} holds {}, but {} is needed", shape(), name_of(dtype()),
              name_of(expected));
}

Tensor Tensor::detach() const { return tensor_on(impl().storage, shape(), dtype()); }

Tensor copied_elements(const Tensor& x, int64_t first, const Shape& shape) {
  DYSEG_CHECK(first >= 0 && first + shape.count() <= x.count(), "{} has no {} from element {} on", x.shape(), shape,
              first);
  Tensor copy = empty(shape, x.device(), x.dtype());
  backend(x.device())
      .copy(copy.mutable_raw(), static_cast<const char*>(x.raw()) + first * size_of(x.dtype()), copy.bytes(),
            Transfer::WithinDevice);
  Observer::notify(&Observer::on_copied, copy, x, first);
  return copy;
}

Tensor moved_values(const Tensor& x, Device device) {
  if (device == x.device()) return x.detach();
  Tensor moved = empty(x.shape(), device, x.dtype());
  if (device == Device::cpu()) {
    backend(x.device()).copy(moved.mutable_raw(), x.raw(), x.bytes(), Transfer::ToHost);
  } else if (device != Device::meta()) {
    backend(device).copy(moved.mutable_raw(), moved_values(x, Device::cpu()).raw(), x.bytes(), Transfer::FromHost);
  }
  Observer::notify(&Observer::on_written, moved, [&] { return x.detach(); });
  return moved;
}

void Tensor::read_logical(void* destination) const {
  if (stored_in_logical_order(shape())) return backend(device()).copy(destination, raw(), bytes(), Transfer::ToHost);
  transpose(dtype(), moved_values(*this, Device::cpu()).raw(), destination, size(0), size(2) * size(3), size(1));
}

void Tensor::write_logical(const void* source) const {
  Backend& owner = backend(device());
  const auto on_host = [&] {
    Tensor staged = empty(shape(), Device::cpu(), dtype());
    staged.write_logical(source);
    return staged;
  };
  if (stored_in_logical_order(shape())) {
    owner.copy(mutable_raw(), source, bytes(), Transfer::FromHost);
  } else if (device() == Device::cpu()) {
    transpose(dtype(), source, mutable_raw(), size(0), size(1), size(2) * size(3));
  } else {
    owner.copy(mutable_raw(), on_host().raw(), bytes(), Transfer::FromHost);
  }
  Observer::notify(&Observer::on_written, *this, on_host);
}

float Tensor::item() const {
  DYSEG_CHECK(count() == 1, "item() needs one element, but the tensor is {}", shape());
  return cast(detach(), DType::Float32).to_vector()[0];
}

}  // namespace dyseg
