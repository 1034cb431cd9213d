// Backward sums the bias's gradient in the pass that makes the input's.
#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/ops/support/chain_rule.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

template <class T>
struct BiasAndGelu {
  using JoinsRows = std::true_type;
  const T* x;
  const float* bias;
  T* y;
  int64_t channels;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c, shift = load_channels<W>(bias, c, channels)](int64_t p) {
      const Packet<W> values = load<W>(x + p * channels + c);
      store(y + p * channels + c, by_lane<W>([&](int lane) { return GeluRule{}(values[lane] + shift[lane]); }));
    };
  }
};

template <class T>
struct BiasAndGeluGradient {
  using JoinsRows = std::true_type;
  const T *x, *dy;
  const float* bias;
  T* dx;
  int64_t channels;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c, shift = load_channels<W>(bias, c, channels)](int64_t p) {
      const Packet<W> values = load<W>(x + p * channels + c);
      const Packet<W> gradient = load<W>(dy + p * channels + c);
      const Packet<W> passed =
          by_lane<W>([&](int lane) { return GeluRule{}(values[lane] + shift[lane], gradient[lane]); });
      store(dx + p * channels + c, passed);
      return PacketTerms<1, W>{{passed}};
    };
  }
};

const DescribedOp kBiasAndGelu({
    .name = "bias_and_gelu",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return bias_and_gelu(in[0], in[1]); },
    .reach = Reach::of_pixel,
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) { cases.push_back({{{x}, {{x[1]}, Drawn::Weight}}}); });
        },
    .reference =
        [](const Arrays& in, const Attributes& /*a*/) {
          return exactly(
              "gelu", {exact::generate(in[0].shape, [&](const Index& i) { return in[0].at(i) + in[1].values[i[1]]; })});
        },
});

template <class T>
Tensor record_typed(const Op& op, const Tensor& x, const Tensor& bias) {
  const Grid grid = pixels_and_channels(x);
  const Tensor y = empty_like(x);
  for_each_packet<widest<T>()>(x.device(), grid,
                               BiasAndGelu<T>{x.data<T>(), bias.data(), y.mutable_data<T>(), grid.columns});
  return op.record(y, [grid, x = save(x), bias = save(bias)](const Tensor& dy, Grads& grads) {
    Tensor dx = overwrite_or_allocate(dy);
    const Tensor dbias = empty({grid.columns}, dy.device());
    const Tensor& input = x.get();
    sum_packets<widest<T>()>(
        dy.device(), grid,
        BiasAndGeluGradient<T>{input.data<T>(), dy.data<T>(), bias.get().data(), dx.mutable_data<T>(), grid.columns},
        StoreSums{dbias.mutable_data(), grid.columns});
    grads.add(0, std::move(dx));
    grads.add(1, dbias);
  });
}

}  // namespace

Tensor bias_and_gelu(const Tensor& x, const Tensor& bias) {
  const Op op(kBiasAndGelu, {x, bias});
  check_feature_map(x);
  check_channel_vector("bias", bias, x.size(1));
  return (is_bfloat16(x) ? record_typed<BFloat16> : record_typed<float>)(op, x, bias);
}

}  // namespace dyseg
