#include <dyseg/framework/epilogue.h>
#include <dyseg/framework/launch.h>

namespace dyseg {
namespace {

template <class T>
struct InPlace {
  EpilogueKernel scale_and_shift;
  const T *before, *addend;
  T* y;
  bool relu;
  DYSEG_HD void operator()(int64_t p, int64_t c) const {
    const int64_t i = p * scale_and_shift.channels + c;
    float value = scale_and_shift(static_cast<float>(before[i]), p, c);
    if (addend != nullptr) value += static_cast<float>(addend[i]);
    y[i] = static_cast<T>(relu && value < 0 ? 0 : value);
  }
};

}  // namespace

void Epilogue::apply(const Tensor& y) const {
  if (empty()) return;
  dispatch_real(y.dtype(), [&]<class T>(T) {
    for_each(y.device(), pixels_and_channels(y),
             InPlace<T>{{{scale, shift}, y.size(1)},
                        y.data<T>(),
                        addend.defined() ? addend.data<T>() : nullptr,
                        y.mutable_data<T>(),
                        relu});
  });
}

}  // namespace dyseg
