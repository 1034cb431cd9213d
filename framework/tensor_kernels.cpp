// The few kernels that tensors and autograd themselves need.
#include <dyseg/framework/launch.h>
#include <dyseg/framework/tensor.h>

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

template <class T>
struct AddInto {
  const T *before, *addend;
  T* total;
  DYSEG_HD void operator()(int64_t i) const {
    total[i] = static_cast<T>(static_cast<float>(before[i]) + static_cast<float>(addend[i]));
  }
};

}  // namespace

Tensor full(const Shape& shape, float value, Device device, DType dtype) {
  Tensor result = empty(shape, device, dtype);
  dispatch(dtype, [&]<class T>(T) {
    for_each(device, result.count(), Fill<T>{result.mutable_data<T>(), static_cast<T>(value)});
  });
  return result;
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x.detach();
  Tensor y = empty(x.shape(), x.device(), dtype);
  dispatch(x.dtype(), [&]<class From>(From) {
    dispatch(dtype, [&]<class To>(To) {
      for_each(x.device(), x.count(), Convert<From, To>{x.data<From>(), y.mutable_data<To>()});
    });
  });
  return y;
}

void accumulate(const Tensor& total, const Tensor& addend) {
  DYSEG_CHECK(total.shape() == addend.shape() && total.device() == addend.device(), "cannot add {} on {} to {} on {}",
              addend.shape(), addend.device().name(), total.shape(), total.device().name());
  dispatch_real(total.dtype(), [&]<class T>(T) {
    for_each(total.device(), total.count(), AddInto<T>{total.data<T>(), addend.data<T>(), total.mutable_data<T>()});
  });
}

}  // namespace dyseg
