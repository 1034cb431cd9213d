// The few kernels that tensors and autograd themselves need.
#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/graph/trace.h>
#include <dyseg/framework/memory/tensor_impl.h>

namespace dyseg {
namespace {

template <class T>
struct Fill {
  T* out;
  T value;
  DYSEG_HD void operator()(int64_t i) const { out[i] = value; }
};

template <class From, class To>
struct Convert {
  const From* in;
  To* out;
  DYSEG_HD void operator()(int64_t i) const {
    using Between = std::conditional_t<std::is_integral_v<From> && std::is_integral_v<To>, To, float>;
    out[i] = static_cast<To>(static_cast<Between>(in[i]));
  }
};

template <class From, class To>
struct ConvertReals {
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
    for_each(x.device(), x.count(), Convert<From, To>{x.data<From>(), y.mutable_data<To>()});
  } else if constexpr (!std::is_same_v<From, To>) {
    for_each_packet<widest<BFloat16>()>(x.device(), x.count(),
                                        ConvertReals<From, To>{x.data<From>(), y.mutable_data<To>()});
  }
}

}  // namespace

Tensor full(const Shape& shape, float value, Device device, DType dtype) {
  Tensor result = empty(shape, device, dtype);
  dispatch(dtype, [&]<class T>(T) {
    for_each(device, result.count(), Fill<T>{result.mutable_data<T>(), static_cast<T>(value)});
  });
  tracing::note_filled(result, value);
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
  dispatch_real(total.dtype(), [&]<class T>(T) {
    for_each_packet<widest<T>()>(total.device(), total.count(),
                                 AddInto<T>{total.data<T>(), addend.data<T>(), total.mutable_data<T>()});
  });
}

}  // namespace dyseg
