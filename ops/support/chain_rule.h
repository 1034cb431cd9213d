#pragma once

#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/ops/elementwise.h>

namespace dyseg {

template <class Function, class T>
struct ChainRule {
  Function function;
  const T *saved, *dy;
  T* dx;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    const Packet<W> values = load<W>(saved + i);
    const Packet<W> gradient = load<W>(dy + i);
    store(dx + i, by_lane<W>([&](int lane) { return function(values[lane], gradient[lane]); }));
  }
};

/// function(saved, dy) for a gradient, where nothing broadcasts.
template <class Function>
Tensor map_gradient(const Function& function, const Tensor& saved, const Tensor& dy) {
  Tensor dx = empty_like(dy);
  dispatch_floating(dy.dtype(), [&]<class T>(T) {
    for_each_run<widest<T>()>(dy.device(), dy.count(),
                              ChainRule<Function, T>{function, saved.data<T>(), dy.data<T>(), dx.mutable_data<T>()});
  });
  return dx;
}

/// The gradient of ReLU, from its result.
struct ReluGate {
  DYSEG_HD float operator()(float y, float dy) const { return y > 0 ? dy : 0; }
};

/// GELU, and its gradient.
struct GeluRule {
  DYSEG_HD static float bell(float x) { return exp_nonpositive(-0.5F * x * x); }
  /// The share of a standard normal distribution below x, to 1e-7 (Abramowitz and Stegun, 7.1.26). Unlike erfcf(), it
  /// vectorises.
  DYSEG_HD static float below(float x) {
    const float t = 1 / (1 + 0.23164189F * fabsf(x));
    const float tail =
        bell(x) * t * (0.127414796F + t * (-0.142248368F + t * (0.71070687F + t * (-0.72657601F + t * 0.53070271F))));
    return x < 0 ? tail : 1 - tail;
  }
  DYSEG_HD float operator()(float x) const { return x * below(x); }
  DYSEG_HD float operator()(float x, float dy) const { return dy * (below(x) + x * 0.39894228F * bell(x)); }
};

}  // namespace dyseg
