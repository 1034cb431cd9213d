// A convolution's epilogue, for any vector width. See vector_kernels.h.
#pragma once

#include <dyseg/framework/cpu/kernels/lanes.h>
#include <dyseg/framework/cpu/kernels/operands.h>

namespace dyseg::cpu {
namespace {  // NOLINT(google-build-namespaces)

/// It keeps a NaN.
template <class Vector>
DYSEG_INLINE Vector clamped(Vector x, float least, float most) {
  x = x < least ? least : x;
  return x > most ? most : x;
}

template <Curve Kind, class Vector>
DYSEG_INLINE Vector bent(Vector x) {
  if constexpr (Kind == Curve::Relu6) return clamped(x, 0, 6);
  if constexpr (Kind == Curve::HardSwish) return x * clamped(x * (1.0F / 6) + 0.5F, 0, 1);
  if constexpr (Kind == Curve::Gelu) {  // Abramowitz and Stegun, 26.2.19, which needs no exponential.
    const Vector a = x < 0 ? -x : x;
    Vector power =
        1 +
        a * (0.049867347F +
             a * (0.0211410061F + a * (0.0032776263F + a * (0.0000380036F + a * (0.0000488906F + a * 0.000005383F)))));
    for (int i = 0; i < 4; ++i) power *= power;
    const Vector tail = 0.5F / power;
    return x * (x < 0 ? tail : 1 - tail);
  }
  return x;
}

/// Calls body<curve>().
template <class Body>
DYSEG_INLINE void with_curve(Curve curve, const Body& body) {
  if (curve == Curve::None) return body.template operator()<Curve::None>();
  if (curve == Curve::Relu6) return body.template operator()<Curve::Relu6>();
  if (curve == Curve::HardSwish) return body.template operator()<Curve::HardSwish>();
  body.template operator()<Curve::Gelu>();
}

/// All but the curve, for one vector of channels. `Used` moves the lanes that exist.
template <class T, class Used>
class ChannelFinish {
 public:
  using Vector = typename Used::Vector;

  DYSEG_INLINE ChannelFinish(const Finish& finish, int64_t channel, Used lanes)
      : scale_(finish.scale == nullptr ? Vector{} + 1 : lanes.load(finish.scale + channel)),
        shift_(finish.shift == nullptr ? Vector{} : lanes.load(finish.shift + channel)),
        floor_(Vector{} - (finish.relu ? 0 : __builtin_inff())),
        lanes_(lanes),
        addend_(finish.addend == nullptr ? nullptr : static_cast<const T*>(finish.addend) + channel),
        pitch_(finish.channels) {}

  DYSEG_INLINE Vector operator()(Vector value, int64_t pixel) const {
    value = value * scale_ + shift_;
    if (addend_ != nullptr) value += lanes_.load(addend_ + pixel * pitch_);
    return value < floor_ ? floor_ : value;
  }

 private:
  Vector scale_, shift_, floor_;
  Used lanes_;
  const T* addend_;
  int64_t pitch_;
};

template <class Lanes, class T>
[[gnu::flatten]] void finish_block(const Finish& how, const Block& where) {
  const Finish finish = how;  // Private copies cannot alias the result.
  const Block block = where;
  with_curve(finish.curve, [&]<Curve Kind>() {
    by_vectors<Lanes>(block.channels, [&](int64_t c, auto lanes) {
      const ChannelFinish<T, decltype(lanes)> linear(finish, block.first_channel + c, lanes);
      const float* from = block.sums + c;
      T* to = static_cast<T*>(block.values) + block.first_pixel * block.pitch + block.first_channel + c;
      for (int64_t p = 0; p < block.pixels; ++p)
        lanes.store(to + p * block.pitch,
                    bent<Kind>(linear(lanes.load(from + p * block.sums_pitch), block.first_pixel + p)));
    });
  });
}

}  // namespace
}  // namespace dyseg::cpu
