// Runs a function of one element from each operand, broadcasting where shapes differ.
#pragma once

#include <algorithm>

#include <dyseg/framework/launch.h>

namespace dyseg {

/// `shape` with ones in front, to `rank` axes.
inline Shape padded_to(const Shape& shape, int rank) {
  std::array<int64_t, Shape::kMaxRank> extents{1, 1, 1, 1};
  std::copy(shape.begin(), shape.end(), extents.begin() + rank - shape.rank());
  return Shape(std::span(extents.data(), rank));
}

inline Shape broadcast_shape(const Shape& a, const Shape& b) {
  DYSEG_CHECK(a.rank() + b.rank() != 7, "shapes {} and {} do not broadcast: give both four axes", a, b);
  const int rank = std::max(a.rank(), b.rank());
  Shape result = padded_to(a, rank);
  const Shape other = padded_to(b, rank);
  for (int axis = 0; axis < rank; ++axis) {
    DYSEG_CHECK(result[axis] == other[axis] || result[axis] == 1 || other[axis] == 1,
                "shapes {} and {} do not broadcast", a, b);
    if (result[axis] == 1) result = result.with(axis, other[axis]);
  }
  return result;
}

/// Reads a tensor as if it had the result's shape. Rows run over the result's three outer stored axes.
template <class T>
struct Broadcast {
  Broadcast(const Tensor& x, const Shape& result) : values(x.data<T>()) {
    const Shape own = padded_to(x.shape(), result.rank());
    for (int stored = 4 - result.rank(); stored < 4; ++stored) {
      constexpr int kChannelsLast[] = {0, 2, 3, 1};
      const int axis = result.rank() == 4 ? kChannelsLast[stored] : stored - 4 + result.rank();
      extents[stored] = result[axis];
      strides[stored] = own[axis] == 1 ? 0 : own.stride(axis);
    }
  }
  DYSEG_HD T operator()(int64_t row, int64_t column) const {
    const int64_t outer = row / extents[2];
    return values[outer / extents[1] * strides[0] + outer % extents[1] * strides[1] + row % extents[2] * strides[2] +
                  column * strides[3]];
  }

  const T* values;
  int64_t extents[4] = {1, 1, 1, 1};
  int64_t strides[4] = {};
};

/// The grid whose (row, column) Broadcast takes.
inline Grid broadcast_grid(const Shape& shape) {
  if (shape.count() == 0) return {0, 0};
  const int64_t columns = shape.rank() == 0 ? 1 : shape[shape.rank() == 4 ? 1 : shape.rank() - 1];
  return {shape.count() / columns, columns};
}

template <class Function, class T = float>
struct UnaryKernel {
  Function function;
  const T* in;
  T* out;
  DYSEG_HD void operator()(int64_t i) const { out[i] = static_cast<T>(function(static_cast<float>(in[i]))); }
};

template <class Function, class In, class Out>
struct BinaryKernel {
  Function function;
  const In *a, *b;
  Out* out;
  DYSEG_HD void operator()(int64_t i) const { out[i] = function(a[i], b[i]); }
};

template <class Function, class In, class Out>
struct BroadcastKernel {
  Function function;
  Broadcast<In> a, b;
  Out* out;
  DYSEG_HD void operator()(int64_t row, int64_t column) const {
    out[row * a.extents[3] + column] = function(a(row, column), b(row, column));
  }
};

/// The function takes and gives float32. So does this, or bfloat16.
template <class Function>
Tensor elementwise(const Function& function, const Tensor& x) {
  Tensor y = empty_like(x);
  dispatch_real(x.dtype(), [&]<class T>(T) {
    for_each(x.device(), x.count(), UnaryKernel<Function, T>{function, x.data<T>(), y.mutable_data<T>()});
  });
  return y;
}

template <class In = float, class Function>
Tensor elementwise(const Function& function, const Tensor& a, const Tensor& b) {
  using Out = decltype(function(In{}, In{}));
  const Shape shape = broadcast_shape(a.shape(), b.shape());
  Tensor y = empty(shape, a.device(), dtype_of<Out>());
  if (a.shape() == b.shape()) {
    for_each(a.device(), y.count(),
             BinaryKernel<Function, In, Out>{function, a.data<In>(), b.data<In>(), y.mutable_data<Out>()});
  } else {
    for_each(a.device(), broadcast_grid(shape),
             BroadcastKernel<Function, In, Out>{function, {a, shape}, {b, shape}, y.mutable_data<Out>()});
  }
  return y;
}

}  // namespace dyseg
