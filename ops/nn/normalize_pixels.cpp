#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

template <class Pixel>
struct Normalize {
  const Pixel* in;
  const float *mean, *deviation;  // Repeated for a whole row, which makes the inner loop long.
  float* out;
  int64_t length;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    out[row * length + i] = (static_cast<float>(in[row * length + i]) / 255 - mean[i]) / deviation[i];
  }
};

struct Repeat {
  const float *mean, *deviation;
  float* out;
  int64_t length, channels;
  DYSEG_HD void operator()(int64_t i) const {
    out[i] = mean[i % channels];
    out[length + i] = deviation[i % channels];
  }
};

std::string normalize_form(const OpCall& /*call*/, OnnxWriter& out) {
  const auto per_channel = [&](int input) { return out.node("Unsqueeze", {out.inputs[input], out.integers({1, 2})}); };
  const std::string fractions = out.node("Div", {out.inputs[0], out.number(255)});
  return out.node("Div", {out.node("Sub", {fractions, per_channel(1)}), per_channel(2)});
}

const DescribedOp kNormalizePixels({
    .name = "normalize_pixels",
    .run =
        [](const Tensors& in, const Attributes& /*a*/) {  // The cases have int32 for bytes.
          return normalize_pixels(in[0].dtype() == DType::Int32 ? cast(in[0], DType::UInt8) : in[0], in[1], in[2]);
        },
    .reach = Reach::of_pixel,
    .onnx = normalize_form,
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            for (const Drawn pixels : {Drawn::Classes, Drawn::Fixed})
              cases.push_back({{{x, pixels, 256}, {{x[1]}, Drawn::Fixed}, {{x[1]}, Drawn::Fixed}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& /*a*/) {
          return exact::generate(in[0].shape, [&](const Index& i) {
            return (in[0].at(i) / 255 - in[1].values[i[1]]) / in[2].values[i[1]];
          });
        },
    .has_gradient = false,
});

}  // namespace

Tensor normalize_pixels(const Tensor& pixels, const Tensor& mean, const Tensor& deviation) {
  const Op op(kNormalizePixels, {pixels, mean, deviation});
  check_feature_map(pixels);
  check_channel_vector("mean", mean, pixels.size(1));
  check_channel_vector("deviation", deviation, pixels.size(1));
  const Device device = pixels.device();
  const int64_t length = pixels.shape().stride(2);
  const Tensor rows = empty({2, length}, device);
  for_each(device, length, Repeat{mean.data(), deviation.data(), rows.mutable_data(), length, pixels.size(1)});
  const Tensor y = empty(pixels.shape(), device);
  const auto run = [&]<class Pixel>(const Pixel* in) {
    for_each(device, {y.count() / length, length},
             Normalize<Pixel>{in, rows.data(), rows.data() + length, y.mutable_data(), length});
  };
  if (pixels.dtype() == DType::UInt8) {
    run(pixels.data<uint8_t>());
  } else {
    run(pixels.data());
  }
  return op.record(y);
}

}  // namespace dyseg
