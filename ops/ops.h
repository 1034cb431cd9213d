// The common ops; math.h, shapes.h, nn.h and fused.h have more. Images and feature maps are [N, C, H, W]; labels are
// int32 [N, H, W].
//
// One rule gives every result's type. Convolutions and linear layers give the job's precision: bfloat16 under
// Precision::Bf16, and else float32. Losses, sums and means give float32. Any other op gives the type that it gets,
// which is float32 if it gets both. Weights are float32, and do not count.
#pragma once

#include <vector>

#include <dyseg/framework/op.h>
#include <dyseg/framework/random.h>

namespace dyseg {

inline bool is_bfloat16(const Tensor& x) { return x.dtype() == DType::BFloat16; }
/// An op that has no bfloat16 kernel starts with this.
inline Tensor to_float32(const Tensor& x) { return is_bfloat16(x) ? cast(x, DType::Float32) : x; }

struct ConvOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  int64_t groups = 1;
  /// In the place of `padding`, Paddle's SAME: the result has the input's size over the stride, rounded up, and an odd
  /// row or column of padding goes last.
  bool same_padding = false;
};
/// weight is [K, C / groups, R, S]; bias is [K] or undefined.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options = {});

/// Each is [C].
struct BatchNormTensors {
  Tensor scale, bias, mean, variance;
};
struct BatchNormOptions {
  /// True: normalise with the batch's statistics and update the running ones. False (evaluation, or a frozen layer in
  /// training): normalise with the running ones. So does training, if there is only one value per channel.
  bool use_batch_statistics = true;
  float momentum = 0.9F;  ///< The weight of the old running value.
  float epsilon = 1e-5F;
};
/// What follows a batch norm in the same pass over memory: first the shortcut is added, then comes ReLU.
struct NormTail {
  Tensor shortcut = {};
  bool relu = false;
};
Tensor batch_norm(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options = {},
                  const NormTail& tail = {});

Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, float slope);
Tensor sigmoid(const Tensor& x);
/// log(1 + e^x). Sigmoid cross-entropy is softplus(-x) against a target of 1, and softplus(x) against 0.
Tensor softplus(const Tensor& x);
Tensor softmax(const Tensor& x, int axis = 1);
/// Zeroes each element with the given probability and scales the others up. In a model, use the Dropout layer.
/// Without `randomness`, it takes next_layer_randomness(), anew for each launch of a graph.
Tensor dropout(const Tensor& x, float probability);
Tensor dropout(const Tensor& x, float probability, LayerRandomness randomness);

struct PoolOptions {
  Size2 kernel;
  Size2 stride;
  Size2 padding = 0;
  bool ceil_mode = false;  ///< Keep a last window that hangs over the edge.
};
/// The gradient goes to a window's first maximum.
Tensor max_pool2d(const Tensor& x, const PoolOptions& options);
/// Divides by the number of cells inside the image.
Tensor avg_pool2d(const Tensor& x, const PoolOptions& options);
Tensor adaptive_avg_pool2d(const Tensor& x, Size2 bins);

/// Bilinear, without antialiasing.
Tensor resize(const Tensor& x, Size2 size, bool align_corners = false);
/// Resizes to the last two extents of `reference`. Models use this form, so that an observer sees where sizes come
/// from.
Tensor resize_like(const Tensor& x, const Tensor& reference, bool align_corners = false);

Tensor concat(const std::vector<Tensor>& parts, int axis = 1);
Tensor flip(const Tensor& x, int axis);
/// The window of `size` whose top left pixel is `corner`.
Tensor crop(const Tensor& x, Size2 corner, Size2 size);

/// [M, K] times [K, N]. Either may have a batch axis in front, which broadcasts.
Tensor matmul(const Tensor& a, const Tensor& b);

// Arithmetic broadcasts as NumPy does, except that three axes do not mix with four: [N, H, W] against [N, C, H, W] is
// nearly always a mistake.
Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
/// x * scale + shift
Tensor affine(const Tensor& x, float scale, float shift);
inline Tensor operator+(const Tensor& x, float number) { return affine(x, 1, number); }
inline Tensor operator+(float number, const Tensor& x) { return affine(x, 1, number); }
inline Tensor operator-(const Tensor& x, float number) { return affine(x, 1, -number); }
inline Tensor operator-(float number, const Tensor& x) { return affine(x, -1, number); }
inline Tensor operator*(const Tensor& x, float number) { return affine(x, number, 0); }
inline Tensor operator*(float number, const Tensor& x) { return affine(x, number, 0); }
inline Tensor operator/(const Tensor& x, float number) { return affine(x, 1 / number, 0); }
inline Tensor operator/(float number, const Tensor& x) { return cast(full({}, number, x.device()) / x, x.dtype()); }
inline Tensor operator-(const Tensor& x) { return affine(x, -1, 0); }

/// Over all elements; the result has no axes.
Tensor sum(const Tensor& x);
Tensor mean(const Tensor& x);
/// Over `axes`, which stay with extent 1.
Tensor sum(const Tensor& x, const std::vector<int>& axes);
Tensor mean(const Tensor& x, const std::vector<int>& axes);

/// Within a GlobalBatch, the sum of every rank's x; otherwise x. Each rank then computes the same from it, so the
/// gradient passes unchanged.
Tensor sum_over_ranks(const Tensor& x);
Tensor mean_over_ranks(const Tensor& x);

/// The mean of -log softmax(logits)[label] over the pixels not labelled `ignore_index`, weighted by `class_weights`
/// ([C] or undefined). Zero if every pixel is ignored. A label out of range is never used as an index: on the CPU it
/// throws, and on a GPU, which is not waited for, it makes the loss NaN.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const Tensor& class_weights = {},
                     int32_t ignore_index = 255);

/// mask ? a : b. Takes floating numbers or int32, and broadcasts.
Tensor where(const Tensor& mask, const Tensor& a, const Tensor& b);

// The rest have no gradient.

/// The first largest channel, as labels.
Tensor argmax(const Tensor& x);
/// Float [N, classes, H, W]; all zero where a label is out of range, as an ignored one is.
Tensor one_hot(const Tensor& labels, int64_t classes);

enum class Comparison { Less, LessEqual, Equal, NotEqual, GreaterEqual, Greater };
/// A uint8 mask of ones and zeros. Takes floating numbers or int32, and broadcasts.
Tensor compare(const Tensor& a, Comparison comparison, const Tensor& b);
Tensor compare(const Tensor& a, Comparison comparison, float number);

}  // namespace dyseg
