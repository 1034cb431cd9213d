#include <cmath>

#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/support/thread_modes.h>
#include <dyseg/ops/nn/batch_norm/folded_norm.h>

namespace dyseg {
namespace {

struct FoldNorm {
  RealsIn conv_bias;
  const float *scale, *bias, *mean, *variance;
  float* gain;
  RealsOut shift;
  float epsilon;
  DYSEG_HD void operator()(int64_t c) const {
    gain[c] = scale[c] / sqrtf(variance[c] + epsilon);
    shift.put<1>(c, {{(conv_bias.at<1>(c)[0] - mean[c]) * gain[c] + bias[c]}});
  }
};

/// A row is one tap of one filter.
struct ScaleFilters {
  RealsIn weight;
  const float* gain;
  RealsOut scaled;
  int64_t taps, pitch, channels;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t row) {
      const Packet<W> values = weight.at<W>(row * pitch + c);
      const float factor = gain[row / taps];
      scaled.put(row * channels + c, by_lane<W>([&](int lane) { return values[lane] * factor; }));
    };
  }
};

FoldedNorm folded(const Tensor& bias, const BatchNormTensors& t, float epsilon, DType shift_type) {
  FoldedNorm norm{empty_like(t.scale), empty(t.scale.shape(), t.scale.device(), shift_type)};
  for_each(t.scale.device(), t.scale.count(),
           FoldNorm{RealsIn(bias), t.scale.data(), t.bias.data(), t.mean.data(), t.variance.data(),
                    norm.gain.mutable_data(), RealsOut(norm.shift), epsilon});
  return norm;
}

}  // namespace

FoldedNorm fold_norm(const Tensor& bias, const BatchNormTensors& tensors, float epsilon) {
  return folded(bias, tensors, epsilon, DType::Float32);
}

FoldedNorm fold_into_weight(const Tensor& weight, int64_t channels, const Tensor& bias, const BatchNormTensors& tensors,
                            float epsilon, DType dtype) {
  const std::pair layer(&weight.impl(), &tensors.scale.impl());
  if (modes().folded_weights != nullptr && modes().folded_weights->by_layer.contains(layer))
    return modes().folded_weights->by_layer.at(layer);
  FoldedNorm norm = folded(bias, tensors, epsilon, dtype);
  norm.weight = empty(weight.shape().with(1, channels), weight.device(), dtype);
  const int64_t taps = weight.plane().area();
  for_each_packet<widest<BFloat16>()>(
      weight.device(), pixels_and_channels(norm.weight),
      ScaleFilters{RealsIn(weight), norm.gain.data(), RealsOut(norm.weight), taps, weight.size(1), channels},
      weight.size(1));
  if (modes().folded_weights != nullptr) modes().folded_weights->by_layer.emplace(layer, norm);
  return norm;
}

FoldedWeights::Use::Use(FoldedWeights& kept) : outer_(std::exchange(modes().folded_weights, &kept)) {}
FoldedWeights::Use::~Use() { modes().folded_weights = outer_; }

}  // namespace dyseg
