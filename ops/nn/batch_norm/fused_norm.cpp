#include <cmath>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/nn/batch_norm/fused_norm.h>

namespace dyseg {
namespace {

template <class T, bool Adds>
struct Normalize {
  using JoinsRows = std::true_type;
  Coefficients coefficients;
  const T *x, *shortcut;
  T* y;
  float floor;  // 0 for ReLU, else minus infinity.
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c, held = coefficients.from<W>(c)](int64_t p) {
      const int64_t i = p * coefficients.channels + c;
      const Packet<W> values = load<W>(x + i);
      const Packet<W> added = Adds ? load<W>(shortcut + i) : Packet<W>{};
      store(y + i, by_lane<W>([&](int lane) {
              float value = held.normalized(values[lane], lane);
              if constexpr (Adds) value += added[lane];
              return value < floor ? floor : value;
            }));
    };
  }
};

/// The gradient before ReLU, where x alone shows whether it cut.
template <class T>
struct GateByInput {
  const T* dy;
  float floor;
  template <int W>
  DYSEG_HD Packet<W> operator()(const Coefficients::Held<W>& held, const Packet<W>& x, int64_t i) const {
    const Packet<W> gradient = load<W>(dy + i);
    return by_lane<W>([&](int lane) { return held.normalized(x[lane], lane) > floor ? gradient[lane] : 0; });
  }
};

/// The same where it takes y. It also stores the result, which is the shortcut's gradient.
template <class T>
struct GateByOutput {
  const T *dy, *y;
  T* gated;
  template <int W>
  DYSEG_HD Packet<W> operator()(const Coefficients::Held<W>& /*held*/, const Packet<W>& /*x*/, int64_t i) const {
    const Packet<W> gradient = load<W>(dy + i);
    const Packet<W> output = load<W>(y + i);
    const Packet<W> passed = by_lane<W>([&](int lane) { return output[lane] > 0 ? gradient[lane] : 0; });
    store(gated + i, passed);
    return passed;
  }
};

/// Summed over the pixels, the gradients of the bias and of the scale.
template <class T, template <class> class Gate>
struct GradientTerms {
  using JoinsRows = std::true_type;
  Coefficients coefficients;
  const T* x;
  Gate<T> gate;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c, held = coefficients.from<W>(c)](int64_t p) {
      const int64_t i = p * coefficients.channels + c;
      const Packet<W> values = load<W>(x + i);
      const Packet<W> gradient = gate(held, values, i);
      return PacketTerms<2, W>{
          {gradient, by_lane<W>([&](int lane) { return gradient[lane] * held.standardized(values[lane], lane); })}};
    };
  }
};

/// Twice, because the input's gradient needs them summed over the ranks.
struct StoreGradients {
  StoreSums sums;
  float *dbias, *dscale;
  DYSEG_HD void operator()(int64_t c, const Sums<2>& own) const {
    sums(c, own);
    dbias[c] = own.value[0];
    dscale[c] = own.value[1];
  }
};

/// dx = gain (g - mean(g) - z mean(g z)), where z is x standardised. The means are the batch statistics' own gradient.
template <class T>
struct InputGradient {
  using JoinsRows = std::true_type;
  Coefficients coefficients;
  const T* x;
  GateByInput<T> gate;
  const float* sums;
  T* dx;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c, held = coefficients.from<W>(c), plain = load_channels<W>(sums, c, coefficients.channels),
            along = load_channels<W>(sums + coefficients.channels, c, coefficients.channels)](int64_t p) {
      const int64_t i = p * coefficients.channels + c;
      const Packet<W> values = load<W>(x + i);
      const Packet<W> gradient = gate(held, values, i);
      store(dx + i, by_lane<W>([&](int lane) {
              const float z = held.standardized(values[lane], lane);
              return held.gain[lane] * (gradient[lane] - held.share * (plain[lane] + z * along[lane]));
            }));
    };
  }
};

float floor_of(bool relu) { return relu ? 0 : -INFINITY; }

template <class T>
Tensor normalized(const Tensor& x, const Tensor& table, const NormTail& tail) {
  Tensor y = empty_like(x);
  const Coefficients coefficients(table);
  if (tail.shortcut.defined()) {
    for_each_packet<widest<T>()>(x.device(), pixels_and_channels(x),
                                 Normalize<T, true>{coefficients, x.data<T>(), tail.shortcut.data<T>(),
                                                    y.mutable_data<T>(), floor_of(tail.relu)});
  } else {
    for_each_packet<widest<T>()>(
        x.device(), pixels_and_channels(x),
        Normalize<T, false>{coefficients, x.data<T>(), nullptr, y.mutable_data<T>(), floor_of(tail.relu)});
  }
  return y;
}

template <class T>
struct NormBackward {
  Saved x, y;
  Tensor table;
  bool relu, adds, spans_ranks;

  void operator()(const Tensor& dy, Grads& grads) const {
    const Device device = dy.device();
    const Grid grid = pixels_and_channels(dy);
    const Tensor& input = x.get();
    const Tensor gated = relu && adds ? overwrite_or_allocate(dy) : dy;
    const auto gate = [&] { return GateByInput<T>{gated.data<T>(), floor_of(relu && !adds)}; };
    const Tensor sums = empty({2, grid.columns}, device);
    const Tensor dscale = empty({grid.columns}, device);
    const Tensor dbias = empty_like(dscale);
    const auto sum_through = [&]<template <class> class Gate>(const Gate<T>& chosen) {
      sum_packets<widest<T>()>(
          device, grid, GradientTerms<T, Gate>{Coefficients(table), input.data<T>(), chosen},
          StoreGradients{{sums.mutable_data(), grid.columns}, dbias.mutable_data(), dscale.mutable_data()});
    };
    if (relu && adds) {
      sum_through(GateByOutput<T>{dy.data<T>(), y.get().data<T>(), gated.mutable_data<T>()});
    } else {
      sum_through(gate());
    }
    grads.add(1, dscale);
    grads.add(2, dbias);
    if (grads.needs(0)) {
      if (spans_ranks) backend(device).sum_over_ranks(sums.mutable_data(), sums.count(), false);
      Tensor dx = adds ? empty_like(dy) : overwrite_or_allocate(dy);
      for_each_packet<widest<T>()>(
          device, grid,
          InputGradient<T>{Coefficients(table), input.data<T>(), gate(), sums.data(), dx.mutable_data<T>()});
      grads.add(0, std::move(dx));
    }
    grads.add(5, gated);
  }
};

template <class T>
Tensor record_typed(const Op& op, const Tensor& x, const Tensor& table, const NormTail& tail, bool spans_ranks) {
  const Tensor y = normalized<T>(x, table, tail);
  const bool adds = tail.shortcut.defined();
  // Backward needs x anyway, and y follows from it in one pass. So whoever reads y next need not keep it.
  RecomputeFunction remake;
  if (!adds) remake = [x = save(x), table, tail] { return normalized<T>(x.get(), table, tail); };
  return op.record(y, NormBackward<T>{save(x), save_if(adds && tail.relu, y), table, tail.relu, adds, spans_ranks},
                   remake);
}

}  // namespace

Tensor record_fused_norm(const Op& op, const Tensor& x, const BatchNormTensors& tensors,
                         const BatchNormOptions& options, const NormTail& tail) {
  const auto record = is_bfloat16(x) ? record_typed<BFloat16> : record_typed<float>;
  return record(op, x, norm_coefficients(x, tensors, options), tail,
                options.use_batch_statistics && GlobalBatch::active());
}

}  // namespace dyseg
