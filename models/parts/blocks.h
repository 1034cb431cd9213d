// Layers that several built-in models share.
#pragma once

#include <dyseg/framework/options.h>
#include <dyseg/models/layers.h>

namespace dyseg {

/// The deviation with which PaddleSeg starts most convolutions that have a batch norm behind them.
constexpr float kSmallDeviation = 0.001F;

/// A 3 x 3 convolution with batch norm and ReLU. A separable one is a depthwise 3 x 3, and then a 1 x 1.
class Conv3x3 : public Module {
 public:
  struct Form {
    bool separable = false;
    int64_t dilation = 1;
    bool bias = true;  ///< Of the 3 x 3. The 1 x 1 always has one.
  };

  Conv3x3(int64_t in, int64_t out, const Form& form);
  Tensor operator()(const Tensor& x) const;

 private:
  std::vector<const ConvBn*> units_;
};

/// A transposed convolution whose kernel is its stride, so that each pixel becomes a square of them.
class Enlarging : public Module {
 public:
  Enlarging(int64_t in, int64_t out, int64_t factor, float deviation);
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

/// `own`, and then what every backbone has.
std::vector<Option> with_backbone_options(std::vector<Option> own);

}  // namespace dyseg
