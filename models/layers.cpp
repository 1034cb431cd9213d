#include <cmath>

#include <dyseg/models/layers.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {

namespace {

Size2 padding_of(const Conv2dOptions& options) {
  if (options.padding >= 0) return options.padding;
  return {options.dilation * (options.kernel.height - 1) / 2, options.dilation * (options.kernel.width - 1) / 2};
}

}  // namespace

Conv2d::Conv2d(int64_t in, int64_t out, const Conv2dOptions& options)
    : options_{options.stride, padding_of(options), options.dilation, options.groups, options.same_padding} {
  DYSEG_CHECK(in > 0 && options.groups > 0 && in % options.groups == 0,
              "Conv2d: {} input channels do not divide into {} groups", in, options.groups);
  // He's rule. Like Paddle, it counts all input channels, whatever the groups.
  const float deviation =
      options.deviation > 0 ? options.deviation : std::sqrt(2 / static_cast<float>(options.kernel.area() * in));
  weight_ =
      add_parameter("weight", {out, in / options.groups, options.kernel.height, options.kernel.width}, {0, deviation});
  if (options.bias) bias_ = add_parameter("bias", {out}, {0});
}

Tensor Conv2d::operator()(const Tensor& x) const {
  const auto scope = enter();
  return conv2d(x, weight_, bias_, options_);
}

Linear::Linear(int64_t in, int64_t out, bool bias)
    : weight_(add_parameter("weight", {out, in}, {0, 1 / std::sqrt(static_cast<float>(in))})),
      bias_(bias ? add_parameter("bias", {out}, {0}) : Tensor()) {}

Tensor Linear::operator()(const Tensor& x) const {
  const auto scope = enter();
  return linear(x, weight_, bias_);
}

BatchNorm2d::BatchNorm2d(int64_t channels)
    : tensors_{add_parameter("weight", {channels}, {1}), add_parameter("bias", {channels}, {0}),
               add_buffer("_mean", {channels}, {0}), add_buffer("_variance", {channels}, {1})} {}

Tensor BatchNorm2d::operator()(const Tensor& x, const NormTail& tail) const {
  const auto scope = enter();
  return batch_norm(x, tensors_, options(), tail);
}

Tensor Dropout::operator()(const Tensor& x) const {
  if (!drops()) return x;
  const auto scope = enter();
  return unit_ == Unit::Element ? dropout(x, probability_) : x * factors(x, x.dtype());
}

Tensor Dropout::factors(const Tensor& x, DType dtype) const {
  if (!drops()) return {};
  const auto scope = enter();
  const Shape units =
      unit_ == Unit::Element ? x.shape() : Shape{x.size(0), unit_ == Unit::Channel ? x.size(1) : 1, 1, 1};
  return dropout(full(units, 1, x.device(), dtype), probability_);
}

Tensor activate(const Tensor& x, Activation activation) {
  using enum Activation;
  if (activation == Relu) return relu(x);
  if (activation == Relu6) return clamp(x, 0, 6);
  if (activation == HardSwish) return hard_swish(x);
  return activation == Gelu ? gelu(x) : x;
}

ConvBn::ConvBn(int64_t in, int64_t out, const Conv2dOptions& options, Activation activation, const ConvBnNames& names)
    : conv_(add<Conv2d>(names.conv, in, out, options)),
      norm_(add<BatchNorm2d>(names.norm, out)),
      activation_(activation) {}

Tensor ConvBn::operator()(const Tensor& x, const Tensor& shortcut) const {
  const auto scope = enter();
  const NormTail tail{shortcut, activation_ == Activation::Relu};
  const BatchNormOptions norm = norm_.options();
  const Tensor y = norm.use_batch_statistics ? norm_(conv_(x), tail)
                                             : conv2d_and_norm(x, conv_.weight_, conv_.bias_, conv_.options_,
                                                               norm_.tensors_, norm.epsilon, tail);
  return tail.relu ? y : activate(y, activation_);
}

Tensor ConvBn::on_pyramid(const Tensor& x, const std::vector<Tensor>& levels, bool align_corners) const {
  const auto scope = conv_.enter();
  const ConvOptions& options = conv_.options_;
  DYSEG_CHECK(options.stride == 1 && options.padding == 1 && options.dilation == 1 && options.groups == 1 &&
                  activation_ <= Activation::Relu,
              "a pyramid needs a 3 x 3 convolution without stride, dilation or groups, and ReLU or nothing");
  const bool relu = activation_ == Activation::Relu;
  if (norm_.options().use_batch_statistics)
    return norm_(pyramid_conv2d(x, levels, conv_.weight_, conv_.bias_, align_corners), {.relu = relu});
  return pyramid_conv2d_and_norm(x, levels, conv_.weight_, conv_.bias_, align_corners, std::nullopt, norm_.tensors_,
                                 norm_.options().epsilon, relu);
}

Conv3x3::Conv3x3(int64_t in, int64_t out, const Form& form) {
  const Conv2dOptions options{.kernel = 3,
                              .stride = form.stride,
                              .dilation = form.dilation,
                              .groups = form.separable ? in : 1,
                              .bias = form.bias};
  if (!form.separable) {
    units_ = {&add<ConvBn>("", in, out, options)};
    return;
  }
  units_ = {&add<ConvBn>("depthwise_conv", in, in, options, Activation::None),
            &add<ConvBn>("piontwise_conv", in, out, Conv2dOptions{})};  // PaddleSeg's spelling.
}

Tensor Conv3x3::operator()(const Tensor& x) const { return through(units_, x); }

ConvTranspose2d::ConvTranspose2d(int64_t in, int64_t out, int64_t factor, float deviation)
    : weight_(add_parameter("weight", {in, out, factor, factor}, {0, deviation})),
      bias_(add_parameter("bias", {out}, {0})) {}

Tensor ConvTranspose2d::operator()(const Tensor& x) const {
  const auto scope = enter();
  return conv_transpose2d(x, weight_, bias_, {.stride = weight_.plane()});
}

}  // namespace dyseg
