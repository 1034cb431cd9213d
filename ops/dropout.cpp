#include <dyseg/framework/launch.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

struct Mask {
  const float* in;
  float* out;
  RandomKey key;
  int64_t first_position;
  float probability, gain;
  DYSEG_HD void operator()(int64_t i) const {
    out[i] = in[i] * (key.uniform(first_position + i) < probability ? 0 : gain);
  }
};

Tensor masked(const Tensor& x, float probability, LayerRandomness randomness) {
  Tensor y = empty_like(x);
  const int64_t first_position = x.rank() == 0 ? 0 : randomness.first_sample * x.shape().stride(0);
  for_each(x.device(), x.count(),
           Mask{x.data(), y.mutable_data(), randomness.key, first_position, probability, 1 / (1 - probability)});
  return y;
}

}  // namespace

Tensor dropout(const Tensor& x, float probability, LayerRandomness randomness) {
  if (is_bfloat16(x)) return dropout(to_float32(x), probability, randomness);
  const Op op("dropout", {x}, {{"probability", probability}});
  DYSEG_CHECK(probability >= 0 && probability < 1, "the probability must be at least 0 and below 1, got {}",
              probability);
  // The mask is a function of the key, so backward draws it again instead of keeping it.
  return op.record(masked(x, probability, randomness), [probability, randomness](const Tensor& dy, Grads& grads) {
    grads.add(0, masked(dy, probability, randomness));
  });
}

}  // namespace dyseg
