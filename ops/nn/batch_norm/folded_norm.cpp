#include <cmath>

#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/ops/nn/batch_norm/folded_norm.h>

namespace dyseg {
namespace {

thread_local FoldedWeights* kept_weights = nullptr;

struct FoldNorm {
  FloatsIn conv_bias;
  const float *scale, *bias, *mean, *variance;
  float* gain;
  FloatsOut shift;
  float epsilon;
  DYSEG_HD void operator()(int64_t c) const {
    gain[c] = scale[c] / sqrtf(variance[c] + epsilon);
    shift.put<1>(c, {{(conv_bias.at<1>(c)[0] - mean[c]) * gain[c] + bias[c]}});
  }
};

/// A row is one tap of one filter.
struct ScaleFilters {
  FloatsIn weight;
  const float* gain;
  FloatsOut scaled;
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
           FoldNorm{FloatsIn(bias), t.scale.data(), t.bias.data(), t.mean.data(), t.variance.data(),
                    norm.gain.mutable_data(), FloatsOut(norm.shift), epsilon});
  return norm;
}

}  // namespace

FoldedNorm fold_norm(const Tensor& bias, const BatchNormTensors& tensors, float epsilon) {
  return folded(bias, tensors, epsilon, DType::Float32);
}

FoldedNorm fold_into_weight(const Tensor& weight, int64_t channels, const Tensor& bias, const BatchNormTensors& tensors,
                            float epsilon, DType dtype) {
  const std::pair layer(&weight.impl(), &tensors.scale.impl());
  if (kept_weights != nullptr && kept_weights->by_layer.contains(layer)) return kept_weights->by_layer.at(layer);
  FoldedNorm norm = folded(bias, tensors, epsilon, dtype);
  norm.weight = empty(weight.shape().with(1, channels), weight.device(), dtype);
  const int64_t taps = weight.plane().area();
  for_each_packet<widest<BFloat16>()>(
      weight.device(), pixels_and_channels(norm.weight),
      ScaleFilters{FloatsIn(weight), norm.gain.data(), FloatsOut(norm.weight), taps, weight.size(1), channels},
      weight.size(1));
  if (kept_weights != nullptr) kept_weights->by_layer.emplace(layer, norm);
  return norm;
}

ScopedValue<FoldedWeights*> FoldedWeights::use() { return {kept_weights, this}; }

}  // namespace dyseg
