#pragma once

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
  dispatch_real(dy.dtype(), [&]<class T>(T) {
    for_each_run<widest<T>()>(dy.device(), dy.count(),
                              ChainRule<Function, T>{function, saved.data<T>(), dy.data<T>(), dx.mutable_data<T>()});
  });
  return dx;
}

/// The gradient of ReLU, from its result.
struct ReluGate {
  DYSEG_HD float operator()(float y, float dy) const { return y > 0 ? dy : 0; }
};

}  // namespace dyseg
