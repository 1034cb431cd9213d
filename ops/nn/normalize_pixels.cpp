#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/checks.h>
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

}  // namespace

Tensor normalize_pixels(const Tensor& pixels, const Tensor& mean, const Tensor& deviation) {
  const Op op("normalize_pixels", {pixels, mean, deviation});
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
  pixels.dtype() == DType::UInt8 ? run(pixels.data<uint8_t>()) : run(pixels.data());
  return op.record(y);
}

}  // namespace dyseg
