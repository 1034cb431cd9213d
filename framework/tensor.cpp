#include <algorithm>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/tally.h>
#include <dyseg/framework/graph/reshaping.h>
#include <dyseg/framework/graph/trace.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/replay/recording.h>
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

Tensor outside_graph(Tensor copy, const Tensor& original) {
  copy.impl().has_left_graph = original.impl().producer != nullptr && !NoGrad::active();
  return copy;
}

}  // namespace

Storage::Storage(Device where, size_t bytes)
    : device(where), allocator(backend(where).allocator()), address(allocator.allocate(bytes)) {}

Storage::Storage(std::shared_ptr<Storage> outer, size_t offset)
    : device(outer->device),
      allocator(outer->allocator),
      address(static_cast<char*>(outer->address) + offset),
      whole(std::move(outer)) {}

Storage::~Storage() {  // NOLINT(bugprone-exception-escape)
  Recording::note_freed(*this);
  if (!whole) allocator.free(address);
}

Tensor empty(const Shape& shape, Device device, DType dtype) {
  auto storage = Recording::allocate(device, static_cast<size_t>(shape.count()) * size_of(dtype));
  return Tensor(std::make_shared<TensorImpl>(TensorImpl{std::move(storage), shape, dtype}));
}

TensorImpl& Tensor::impl() const {
  DYSEG_CHECK(defined(), "the tensor is undefined");
  return *impl_;
}

const Shape& Tensor::shape() const { return impl().shape; }
DType Tensor::dtype() const { return impl().dtype; }
Device Tensor::device() const { return impl().storage->device; }

const void* Tensor::raw() const {
  Tally::note_address(*this, false);
  Recording::note_address(*this, false);
  return impl().storage->address;
}

void* Tensor::mutable_raw() const {
  Tally::note_address(*this, true);
  Recording::note_address(*this, true);
  ++impl().storage->version;
  impl_->storage->rounded_is_current = false;
  return impl_->storage->address;
}

void Tensor::require(DType expected) const {
  DYSEG_CHECK(dtype() == expected, "tensor {} holds {}, but {} is needed", shape(), name_of(dtype()),
              name_of(expected));
}

Tensor Tensor::detach() const {
  return Tensor(std::make_shared<TensorImpl>(TensorImpl{impl().storage, shape(), dtype()}));
}

Tensor Tensor::clone() const { return elements(0, shape()); }

Tensor Tensor::elements(int64_t first, const Shape& shape) const {
  DYSEG_CHECK(first >= 0 && first + shape.count() <= count(), "{} has no {} from element {} on", this->shape(), shape,
              first);
  Tensor copy = empty(shape, device(), dtype());
  backend(device()).copy(copy.mutable_raw(), static_cast<const char*>(raw()) + first * size_of(dtype()), copy.bytes(),
                         Transfer::WithinDevice);
  tracing::note_copy(copy, *this, first);
  return outside_graph(copy, *this);
}

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return outside_graph(detach(), *this);
  Tensor moved = empty(shape(), device, dtype());
  if (device == Device::cpu()) {
    backend(this->device()).copy(moved.mutable_raw(), raw(), bytes(), Transfer::ToHost);
  } else if (device != Device::meta()) {
    backend(device).copy(moved.mutable_raw(), to(Device::cpu()).raw(), bytes(), Transfer::FromHost);
  }
  tracing::note_values(moved, [&] { return detach(); });
  return outside_graph(moved, *this);
}

void Tensor::read_logical(void* destination) const {
  if (stored_in_logical_order(shape())) return backend(device()).copy(destination, raw(), bytes(), Transfer::ToHost);
  transpose(dtype(), to(Device::cpu()).raw(), destination, size(0), size(2) * size(3), size(1));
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
  tracing::note_values(*this, on_host);
}

float Tensor::item() const {
  DYSEG_CHECK(count() == 1, "item() needs one element, but the tensor is {}", shape());
  return cast(detach(), DType::Float32).to_vector()[0];
}

}  // namespace dyseg
