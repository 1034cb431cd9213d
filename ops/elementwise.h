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

namespace detail {

/// Where the elements of a tensor lie if it is read as one of the result's shape. The axes are in stored order.
struct BroadcastSteps {
  BroadcastSteps(const Shape& x, const Shape& result) {
    const Shape own = padded_to(x, result.rank());
    for (int stored = 4 - result.rank(); stored < 4; ++stored) {
      constexpr int kChannelsLast[] = {0, 2, 3, 1};
      const int axis = result.rank() == 4 ? kChannelsLast[stored] : stored - 4 + result.rank();
      extents[stored] = result[axis];
      strides[stored] = own[axis] == 1 ? 0 : own.stride(axis);
    }
  }

  int64_t extents[4] = {1, 1, 1, 1};
  int64_t strides[4] = {};
};

/// Reads runs of the result's stored elements from a Source, which is FloatsIn or ElementsIn.
template <class Source>
class Stretched {
 public:
  Stretched(const Tensor& x, const Shape& result)
      : source_(x), steps_(x.shape(), result), is_whole_(x.count() == result.count()), is_single_(x.count() == 1) {}

  template <int W>
  DYSEG_HD auto at(int64_t i) const {
    if (is_whole_) return source_.template at<W>(i);
    Position position = position_of(is_single_ ? 0 : i);
    if (steps_.extents[3] % W == 0 && steps_.strides[3] == 1) return source_.template at<W>(offset_of(position));
    const bool is_repeated = is_single_ || steps_.extents[3] % W == 0;
    decltype(source_.template at<W>(0)) run;
    run[0] = source_.template at<1>(offset_of(position))[0];
    DYSEG_UNROLLED
    for (int lane = 1; lane < W; ++lane)
      run[lane] = is_repeated ? run[0] : source_.template at<1>(offset_of(advanced(position)))[0];
    return run;
  }

 private:
  struct Position {
    int64_t outer, third, second, inner;
  };

  DYSEG_HD Position position_of(int64_t i) const {
    if (i == 0) return {};
    const int64_t row = i / steps_.extents[3];
    const int64_t plane = row / steps_.extents[2];
    return {plane / steps_.extents[1], plane % steps_.extents[1], row % steps_.extents[2], i % steps_.extents[3]};
  }
  DYSEG_HD const Position& advanced(Position& p) const {
    const auto wraps = [](int64_t& index, int64_t extent) {
      return (index = index + 1 == extent ? 0 : index + 1) == 0;
    };
    if (wraps(p.inner, steps_.extents[3]) && wraps(p.second, steps_.extents[2]) && wraps(p.third, steps_.extents[1]))
      ++p.outer;
    return p;
  }
  DYSEG_HD int64_t offset_of(const Position& p) const {
    return p.outer * steps_.strides[0] + p.third * steps_.strides[1] + p.second * steps_.strides[2] +
           p.inner * steps_.strides[3];
  }

  Source source_;
  BroadcastSteps steps_;
  bool is_whole_, is_single_;
};

template <class Function, class Source, class Sink>
struct MapPairs {
  Function function;
  Stretched<Source> a, b;
  Sink out;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    const auto first = a.template at<W>(i);
    const auto second = b.template at<W>(i);
    out.template fill<W>(i, [&](int lane) { return function(first[lane], second[lane]); });
  }
};

/// On the CPU, floating tensors of mixed types pass through short runs of float32, over which a function vectorises.
/// body(a, b, y, count) makes a run of y. An undefined `b` gives null.
void map_runs_on_host(const Tensor& a, const Tensor& b, const Tensor& y,
                      const std::function<void(const float*, const float*, float*, int64_t)>& body);

}  // namespace detail

/// Reads a tensor as if it had the result's shape. Rows run over the result's three outer stored axes.
template <class T>
struct Broadcast : detail::BroadcastSteps {
  Broadcast(const Tensor& x, const Shape& result) : BroadcastSteps(x.shape(), result), values(x.data<T>()) {}
  DYSEG_HD T operator()(int64_t row, int64_t column) const {
    const int64_t outer = row / extents[2];
    return values[outer / extents[1] * strides[0] + outer % extents[1] * strides[1] + row % extents[2] * strides[2] +
                  column * strides[3]];
  }

  const T* values;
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
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    const detail::Packet<W> values = detail::load<W>(in + i);
    detail::store(out + i, detail::by_lane<W>([&](int lane) { return static_cast<float>(function(values[lane])); }));
  }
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

/// The function takes and gives float32. The result has the type of x, which may be bfloat16.
template <class Function>
Tensor elementwise(const Function& function, const Tensor& x) {
  Tensor y = empty_like(x);
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    detail::for_each_run<detail::widest<T>()>(x.device(), x.count(),
                                              UnaryKernel<Function, T>{function, x.data<T>(), y.mutable_data<T>()});
  });
  return y;
}

namespace detail {

/// Where the function takes or gives float, that tensor may be of either floating type.
template <class In, class Function>
Tensor map_pairs(const Function& function, const Tensor& a, const Tensor& b, DType dtype) {
  using Out = decltype(function(In{}, In{}));
  const Shape shape = broadcast_shape(a.shape(), b.shape());
  Tensor y = empty(shape, a.device(), dtype);
  const bool converts = a.dtype() != dtype_of<In>() || b.dtype() != dtype_of<In>() || dtype != dtype_of<Out>();
  if constexpr (std::is_same_v<In, float> && std::is_same_v<Out, float>) {
    if (converts && y.device() == Device::cpu()) {
      map_runs_on_host(a, b, y, [&](const float* first, const float* second, float* out, int64_t count) {
        const Function local = function;
        DYSEG_INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < count; ++i) out[i] = local(first[i], second[i]);
      });
      return y;
    }
  }
  if (converts || takes_tuned_path(y.device())) {
    using Source = std::conditional_t<std::is_same_v<In, float>, FloatsIn, ElementsIn<In>>;
    using Sink = std::conditional_t<std::is_same_v<Out, float>, FloatsOut, ElementsOut<Out>>;
    for_each_run<kWidestOnGpu>(y.device(), y.count(),
                               MapPairs<Function, Source, Sink>{function, {a, shape}, {b, shape}, Sink(y)});
  } else if (a.shape() == b.shape()) {  // These two forms vectorise on the CPU.
    for_each(a.device(), y.count(),
             BinaryKernel<Function, In, Out>{function, a.data<In>(), b.data<In>(), y.mutable_data<Out>()});
  } else {
    for_each(a.device(), broadcast_grid(shape),
             BroadcastKernel<Function, In, Out>{function, {a, shape}, {b, shape}, y.mutable_data<Out>()});
  }
  return y;
}

}  // namespace detail

/// A function of floats also takes bfloat16 operands. A float that it gives is then bfloat16, if both of them are.
template <class In = float, class Function>
Tensor elementwise(const Function& function, const Tensor& a, const Tensor& b) {
  using Out = decltype(function(In{}, In{}));
  const bool is_bf16 = std::is_same_v<In, float> && std::is_same_v<Out, float> && a.dtype() == DType::BFloat16 &&
                       b.dtype() == DType::BFloat16;
  return detail::map_pairs<In>(function, a, b, is_bf16 ? DType::BFloat16 : dtype_of<Out>());
}

}  // namespace dyseg
