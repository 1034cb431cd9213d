// Layers, with PaddleSeg's tensor names and first values.
#pragma once

#include <optional>

#include <dyseg/framework/box.h>
#include <dyseg/framework/module.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

struct Conv2dOptions {
  Size2 kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
  int64_t padding = -1;  ///< By default, what keeps the size at stride 1.
  bool bias = true;
  bool same_padding = false;  ///< See ConvOptions.
  float deviation = 0;        ///< Of the first weights; by default, He's rule.
};

class Conv2d : public Module {
 public:
  Conv2d(int64_t in, int64_t out, const Conv2dOptions& options);
  Tensor operator()(const Tensor& x) const;

  /// For ops that do a convolution's work and more.
  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }
  const ConvOptions& options() const { return options_; }

 private:
  friend class ConvBn;

  ConvOptions options_;
  Tensor weight_, bias_;
};

/// Over the channels of a feature map, or the last axis of any other tensor. Its weight is [out, in].
class Linear : public Module {
 public:
  Linear(int64_t in, int64_t out, bool bias = true);
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor weight_, bias_;
};

class BatchNorm2d : public Module {
 public:
  explicit BatchNorm2d(int64_t channels);
  Tensor operator()(const Tensor& x, const NormTail& tail = {}) const;

 private:
  friend class ConvBn;

  BatchNormOptions options() const { return {.use_batch_statistics = training() && !is_frozen()}; }

  BatchNormTensors tensors_;
};

class Dropout : public Module {
 public:
  /// What is dropped as one. The last two are for feature maps.
  enum class Unit { Element, Channel, Sample };

  explicit Dropout(float probability, Unit unit = Unit::Element) : probability_(probability), unit_(unit) {}
  Tensor operator()(const Tensor& x) const;
  /// What operator() would multiply x by, as `dtype`. Undefined if nothing is dropped.
  Tensor factors(const Tensor& x, DType dtype) const;

 private:
  bool drops() const { return training() && probability_ > 0; }

  float probability_;
  Unit unit_;
};

enum class Activation { None, Relu, Relu6, HardSwish, Gelu };
Tensor activate(const Tensor& x, Activation activation);

/// Of a ConvBn's two layers, in weight files.
struct ConvBnNames {
  std::string conv = "_conv", norm = "_batch_norm";
};

/// activation(batch_norm(conv(x)) + shortcut)
class ConvBn : public Module {
 public:
  ConvBn(int64_t in, int64_t out, const Conv2dOptions& options, Activation activation = Activation::Relu,
         const ConvBnNames& names = {});
  Tensor operator()(const Tensor& x, const Tensor& shortcut = {}) const;
  /// On concat({x, resize_like(levels[0], x), ...}), but faster. The layer must be a plain 3 x 3.
  Tensor on_pyramid(const Tensor& x, const std::vector<Tensor>& levels, bool align_corners) const;

 private:
  Conv2d& conv_;
  BatchNorm2d& norm_;
  Activation activation_;
};

/// What torch.nn.Sequential calls a convolution and the norm behind it.
inline const ConvBnNames kNumberedNames{"0", "1"};

/// The deviation with which PaddleSeg starts most convolutions that have a batch norm behind them.
constexpr float kSmallDeviation = 0.001F;

/// A 3 x 3 convolution with batch norm and ReLU. A separable one is a depthwise 3 x 3, and then a 1 x 1.
class Conv3x3 : public Module {
 public:
  struct Form {
    bool separable = false;
    int64_t dilation = 1;
    bool bias = true;  ///< Of the 3 x 3. The 1 x 1 always has one.
    int64_t stride = 1;
  };

  Conv3x3(int64_t in, int64_t out, const Form& form);
  Tensor operator()(const Tensor& x) const;

 private:
  std::vector<const ConvBn*> units_;
};

/// A transposed convolution whose kernel is its stride, so that each pixel becomes a square of them.
class ConvTranspose2d : public Module {
 public:
  ConvTranspose2d(int64_t in, int64_t out, int64_t factor, float deviation);
  Tensor operator()(const Tensor& x) const;

 private:
  Tensor weight_, bias_;
};

/// Runs each of `layers` on the result of the one before.
template <class Layer>
Tensor through(const std::vector<const Layer*>& layers, Tensor x) {
  for (const Layer* layer : layers) x = (*layer)(x);
  return x;
}

}  // namespace dyseg
