// The few kernels that tensors and autograd themselves need.
#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/memory/tensor_impl.h>

namespace dyseg {
namespace {

using detail::ElementsIn;
using detail::ElementsOut;

template <class T>
struct Fill {
  ElementsOut<T> out;
  T value;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    out.template fill<W>(i, [&](int /*lane*/) { return value; });
  }
};

template <class From, class To>
struct Convert {
  ElementsIn<From> in;
  ElementsOut<To> out;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    using Between = std::conditional_t<std::is_integral_v<From> && std::is_integral_v<To>, To, float>;
    const auto values = in.template at<W>(i);
    out.template fill<W>(i, [&](int lane) { return static_cast<To>(static_cast<Between>(values[lane])); });
  }
};

template <class From, class To>
struct ConvertFloats {
  const From* in;
  To* out;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    store(out + i, load<W>(in + i));
  }
};

template <class T>
struct AddInto {
  const T *before, *addend;
  T* total;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    const Packet<W> first = load<W>(before + i);
    const Packet<W> second = load<W>(addend + i);
    store(total + i, by_lane<W>([&](int lane) { return first[lane] + second[lane]; }));
  }
};

template <class From, class To>
void convert_into(const Tensor& x, const Tensor& y) {
  if constexpr (std::is_integral_v<From> || std::is_integral_v<To>) {
    for_each_run<std::min(widest<From>(), widest<To>())>(x.device(), x.count(),
                                                         Convert<From, To>{ElementsIn<From>(x), ElementsOut<To>(y)});
  } else if constexpr (!std::is_same_v<From, To>) {
    for_each_run<widest<BFloat16>()>(x.device(), x.count(),
                                     ConvertFloats<From, To>{x.data<From>(), y.mutable_data<To>()});
  }
}

}  // namespace

Tensor full(const Shape& shape, float value, Device device, DType dtype) {
  Tensor result = empty(shape, device, dtype);
  dispatch(dtype, [&]<class T>(T) {
    for_each_run<widest<T>()>(device, result.count(), Fill<T>{ElementsOut<T>(result), static_cast<T>(value)});
  });
  Observer::notify(&Observer::on_filled, result, value);
  return result;
}

Tensor converted_values(const Tensor& x, DType dtype) {
  Tensor y = empty(x.shape(), x.device(), dtype);
  dispatch(x.dtype(), [&]<class From>(From) { dispatch(dtype, [&]<class To>(To) { convert_into<From, To>(x, y); }); });
  return y;
}

void accumulate(const Tensor& total, const Tensor& addend) {
  DYSEG_CHECK(total.shape() == addend.shape() && total.device() == addend.device(), "cannot add {} on {} to {} on {}",
              addend.shape(), addend.device().name(), total.shape(), total.device().name());
  dispatch_floating(total.dtype(), [&]<class T>(T) {
    for_each_run<widest<T>()>(total.device(), total.count(),
                              AddInto<T>{total.data<T>(), addend.data<T>(), total.mutable_data<T>()});
  });
}

}  // namespace dyseg
