// The block of Howard et al., "Searching for MobileNetV3" (2019), which several backbones share.
#pragma once

#include <dyseg/models/layers.h>

namespace dyseg {

/// clamp(slope x + 0.5, 0, 1)
Tensor hard_sigmoid(const Tensor& x, float slope = 1.0F / 6);

/// Widens, filters each channel, weighs the channels by their means, and narrows. Where it can, it adds its input.
class InvertedResidual : public Module {
 public:
  struct Sizes {
    int64_t kernel, hidden, out;
    Activation activation;
    int64_t squeezed = 0;  ///< The width through which the means go. 0 leaves that step out.
    int64_t stride = 1, dilation = 1;
  };
  /// Where libraries differ.
  struct Form {
    std::optional<ConvBnNames> widen;
    ConvBnNames filter, narrow;
    std::string squeeze, excite;
    float gate_slope;

    /// Paddle's, in which a unit calls its convolution `conv`.
    static Form of_paddle(const std::string& conv);
  };

  InvertedResidual(int64_t in, const Sizes& sizes, const Form& form);
  Tensor operator()(const Tensor& x) const;

 private:
  bool adds_input_;
  float gate_slope_;
  const ConvBn *widen_ = nullptr, *filter_, *narrow_;
  const Conv2d *squeeze_ = nullptr, *excite_ = nullptr;
};

/// The scales and biases of a module's batch norms, which Paddle's MobileNets exempt from weight decay.
Module::Names batch_norm_parameters(const Module& module);

}  // namespace dyseg
