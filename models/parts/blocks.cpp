#include <dyseg/models/parts/blocks.h>
#include <dyseg/ops/nn.h>

namespace dyseg {

Conv3x3::Conv3x3(int64_t in, int64_t out, const Form& form) {
  const Conv2dOptions options{
      .kernel = 3, .dilation = form.dilation, .groups = form.separable ? in : 1, .bias = form.bias};
  if (!form.separable) {
    units_ = {&add<ConvBn>("", in, out, options)};
    return;
  }
  units_ = {&add<ConvBn>("depthwise_conv", in, in, options, Activation::None),
            &add<ConvBn>("piontwise_conv", in, out, Conv2dOptions{})};  // PaddleSeg's spelling.
}

Tensor Conv3x3::operator()(const Tensor& x) const { return through(units_, x); }

Enlarging::Enlarging(int64_t in, int64_t out, int64_t factor, float deviation)
    : weight_(add_parameter("weight", {in, out, factor, factor}, {0, deviation})),
      bias_(add_parameter("bias", {out}, {0})) {}

Tensor Enlarging::operator()(const Tensor& x) const {
  const auto scope = enter();
  return conv_transpose2d(x, weight_, bias_, {.stride = weight_.plane()});
}

std::vector<Option> with_backbone_options(std::vector<Option> own) {
  using enum Option::Type;
  own.push_back(
      Option("in_channels", Integer, "a job takes the data set's img_channels").by_default(3).within(1, 4096));
  own.push_back(Option("pretrained", Text, "the backbone's weights: a file, a URL, or hf://OWNER/NAME").optional());
  return own;
}

}  // namespace dyseg
