#include <dyseg/framework/backend/epilogue.h>
#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/memory/tensor_impl.h>

namespace dyseg {
namespace {

template <class T>
struct FinishConvolution {
  using JoinsRows = std::true_type;
  FloatsIn scale, shift, addend;
  const T* before;
  T* y;
  int64_t channels;
  bool relu;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    const auto by_channel = [&](const FloatsIn& vector, float otherwise) {
      return of_channels<W>(
          c, channels, [&](auto width, int64_t first) { return vector.at<decltype(width)::value>(first, otherwise); });
    };
    return [this, c, gain = by_channel(scale, 1), offset = by_channel(shift, 0)](int64_t p) {
      const int64_t i = p * channels + c;
      const Packet<W> convolved = load<W>(before + i);
      const Packet<W> added = addend.at<W>(i);
      store(y + i, by_lane<W>([&](int lane) {
              float value = convolved[lane] * gain[lane];
              value = value + offset[lane] + added[lane];
              return relu && value < 0 ? 0 : value;
            }));
    };
  }
};

}  // namespace

void Epilogue::apply(const Tensor& y) const {
  if (empty()) return;
  const bool only_adds = addend.defined() && !scale.defined() && !shift.defined() && !relu;
  if (only_adds && y.device() == Device::cpu() && addend.dtype() == y.dtype()) return accumulate(y, addend);
  dispatch_floating(y.dtype(), [&]<class T>(T) {
    for_each_packet<widest<T>(), 2 * widest<T>()>(
        y.device(), pixels_and_channels(y),
        FinishConvolution<T>{FloatsIn(scale), FloatsIn(shift), FloatsIn(addend), y.data<T>(), y.mutable_data<T>(),
                             y.size(1), relu});
  });
}

// cuDNN's precompiled engines want a shift, and all operands of one type.
Fusion Epilogue::fusion_into(const Tensor& y) const {
  if (addend.defined() && addend.impl().storage == y.impl().storage) return {.accumulates = true};
  const bool known = !scale.defined() && shift.defined() && shift.dtype() == y.dtype() &&
                     (!addend.defined() || addend.dtype() == y.dtype());
  return known ? Fusion{.adds = addend.defined(), .shifts = true, .relu = relu} : Fusion();
}

}  // namespace dyseg
