#pragma once

#include <dyseg/ops/elementwise.h>

namespace dyseg {

template <class Function>
struct OnRounded {
  Function function;
  DYSEG_HD BFloat16 operator()(BFloat16 a, BFloat16 b) const {
    return BFloat16(function(static_cast<float>(a), static_cast<float>(b)));
  }
};

/// elementwise() on two tensors of one real type, which the result has too.
template <class Function>
Tensor map_pairs(const Function& function, const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::BFloat16) return elementwise<BFloat16>(OnRounded<Function>{function}, a, b);
  return elementwise(function, a, b);
}

template <class Function, class T>
struct ChainRule {
  Function function;
  const T *saved, *dy;
  T* dx;
  DYSEG_HD void operator()(int64_t i) const {
    dx[i] = static_cast<T>(function(static_cast<float>(saved[i]), static_cast<float>(dy[i])));
  }
};

/// function(saved, dy) for a gradient, where nothing broadcasts.
template <class Function>
Tensor map_gradient(const Function& function, const Tensor& saved, const Tensor& dy) {
  Tensor dx = empty_like(dy);
  dispatch_real(dy.dtype(), [&]<class T>(T) {
    for_each(dy.device(), dy.count(),
             ChainRule<Function, T>{function, saved.data<T>(), dy.data<T>(), dx.mutable_data<T>()});
  });
  return dx;
}

}  // namespace dyseg
