#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

template <class T>
struct Select {
  Broadcast<uint8_t> mask;
  Broadcast<T> a, b;
  T* out;
  DYSEG_HD void operator()(int64_t row, int64_t column) const {
    out[row * mask.extents[3] + column] = mask(row, column) != 0 ? a(row, column) : b(row, column);
  }
};

template <class T>
Tensor selected(const Tensor& mask, const Tensor& a, const Tensor& b) {
  const Shape shape = broadcast_shape(mask.shape(), broadcast_shape(a.shape(), b.shape()));
  Tensor y = empty(shape, a.device(), a.dtype());
  for_each(y.device(), broadcast_grid(shape), Select<T>{{mask, shape}, {a, shape}, {b, shape}, y.mutable_data<T>()});
  return y;
}

}  // namespace

Tensor where(const Tensor& mask, const Tensor& a, const Tensor& b) {
  const Op op("where", {mask, a, b});
  return op.record(a.dtype() == DType::Int32 ? selected<int32_t>(mask, a, b) : selected<float>(mask, a, b));
}

}  // namespace dyseg
