// Batch norm with its running statistics, as a part of the convolution before it.
#pragma once

#include <map>

#include <dyseg/ops/ops.h>

namespace dyseg {

/// batch_norm(conv(x, w) + bias) = conv(x, w) * gain + shift
struct FoldedNorm {
  Tensor gain, shift;
  Tensor weight = {};  ///< w * gain, from fold_into_weight().
};

/// `bias` may be undefined.
FoldedNorm fold_norm(const Tensor& bias, const BatchNormTensors& tensors, float epsilon);
/// For the first `channels` input channels of `weight`. The new weight and the shift are of type `dtype`.
FoldedNorm fold_into_weight(const Tensor& weight, int64_t channels, const Tensor& bias, const BatchNormTensors& tensors,
                            float epsilon, DType dtype);

/// Keeps what fold_into_weight() makes. The network must not change while this lives.
class FoldedWeights {
 public:
  /// While the result lives, this thread folds each weight only once.
  ScopedValue<FoldedWeights*> use();

  /// By the weight and the norm's scale.
  std::map<std::pair<const TensorImpl*, const TensorImpl*>, FoldedNorm> by_layer;
};

}  // namespace dyseg
