#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/replay/live_values.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

template <class T>
struct Mask {
  const T* in;
  T* out;
  const LayerRandomness* randomness;
  int64_t sample_size;
  float probability, gain;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    const RandomKey key = randomness->key;
    const int64_t position = randomness->first_sample * sample_size + i;
    const Packet<W> values = load<W>(in + i);
    store(out + i,
          by_lane<W>([&](int lane) { return values[lane] * (key.uniform(position + lane) < probability ? 0 : gain); }));
  }
};

Tensor masked(const Tensor& x, float probability, const Tensor& randomness) {
  Tensor y = empty_like(x);
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    for_each_run<widest<T>()>(x.device(), x.count(),
                              Mask<T>{x.data<T>(), y.mutable_data<T>(), values_in<LayerRandomness>(randomness),
                                      x.rank() == 0 ? 0 : x.shape().stride(0), probability, 1 / (1 - probability)});
  });
  return y;
}

Tensor record_dropout(const Tensor& x, float probability, const std::function<LayerRandomness()>& draw) {
  const Op op("dropout", {x}, {{"probability", probability}});
  DYSEG_CHECK(probability >= 0 && probability < 1, "the probability must be at least 0 and below 1, got {}",
              probability);
  const Tensor randomness = live_value(x.device(), draw);
  // The mask is a function of the key, so backward draws it again instead of keeping it.
  return op.record(masked(x, probability, randomness), [probability, randomness](const Tensor& dy, Grads& grads) {
    grads.add(0, masked(dy, probability, randomness));
  });
}

struct Uniform {
  float* out;
  const LayerRandomness* randomness;
  int64_t sample_size;
  DYSEG_HD void operator()(int64_t i) const {
    out[i] = randomness->key.uniform(randomness->first_sample * sample_size + i);
  }
};

constexpr LayerRandomness kDrawToTest{RandomKey(5), 3};

/// The mask is defined by position in channels-last order.
Array exact_dropout(const Arrays& in, const Attributes& a) {
  const Shape& x = in[0].shape;
  const double probability = a.number("probability");
  return exact::generate(x, [&](const Index& i) {
    const int64_t position = (((i[0] + kDrawToTest.first_sample) * x[2] + i[2]) * x[3] + i[3]) * x[1] + i[1];
    return kDrawToTest.key.uniform(position) < probability ? 0 : in[0].at(i) / (1 - probability);
  });
}

// Only for tests: a call's key is no attribute.
const DescribedOp kDropout({
    .name = "dropout",
    .run = [](const Tensors& in,
              const Attributes& a) { return record_dropout(in[0], a.real("probability"), [] { return kDrawToTest; }); },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) { cases.push_back({{{x}}, {{"probability", 0.25}}}); });
        },
    .reference = exact_dropout,
});

}  // namespace

Tensor dropout(const Tensor& x, float probability, LayerRandomness randomness) {
  return record_dropout(x, probability, [randomness] { return randomness; });
}

Tensor dropout(const Tensor& x, float probability) { return record_dropout(x, probability, next_layer_randomness); }

Tensor random_uniform(const Shape& shape, Device device) {
  const Tensor y = empty(shape, device);
  const Op op("random_uniform", {y});
  const Tensor randomness = live_value(device, std::function<LayerRandomness()>(next_layer_randomness));
  for_each(device, y.count(),
           Uniform{y.mutable_data(), values_in<LayerRandomness>(randomness), shape.rank() == 0 ? 0 : shape.stride(0)});
  return op.record(y);
}

}  // namespace dyseg
