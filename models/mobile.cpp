#include <dyseg/models/mobile.h>
#include <dyseg/ops/math.h>

namespace dyseg {

Tensor hard_sigmoid(const Tensor& x, float slope) { return clamp(affine(x, slope, 0.5F), 0, 1); }

InvertedResidual::Form InvertedResidual::Form::of_paddle(const std::string& conv) {
  const auto names = [&](const std::string& unit) { return ConvBnNames{unit + "." + conv, unit + ".bn"}; };
  return {names("expand_conv"), names("bottleneck_conv"), names("linear_conv"), "mid_se.conv1", "mid_se.conv2", 0.2F};
}

InvertedResidual::InvertedResidual(int64_t in, const Sizes& sizes, const Form& form)
    : adds_input_(sizes.stride == 1 && in == sizes.out), gate_slope_(form.gate_slope) {
  const Conv2dOptions pointwise{.bias = false};
  const Conv2dOptions depthwise{.kernel = sizes.kernel,
                                .stride = sizes.stride,
                                .dilation = sizes.dilation,
                                .groups = sizes.hidden,
                                .bias = false};
  if (form.widen) widen_ = &add<ConvBn>("", in, sizes.hidden, pointwise, sizes.activation, *form.widen);
  filter_ = &add<ConvBn>("", sizes.hidden, sizes.hidden, depthwise, sizes.activation, form.filter);
  narrow_ = &add<ConvBn>("", sizes.hidden, sizes.out, pointwise, Activation::None, form.narrow);
  if (sizes.squeezed == 0) return;
  squeeze_ = &add<Conv2d>(form.squeeze, sizes.hidden, sizes.squeezed, Conv2dOptions{});
  excite_ = &add<Conv2d>(form.excite, sizes.squeezed, sizes.hidden, Conv2dOptions{});
}

Tensor InvertedResidual::operator()(const Tensor& x) const {
  const auto scope = enter();
  Tensor y = (*filter_)(widen_ == nullptr ? x : (*widen_)(x));
  if (squeeze_ != nullptr) y = y * hard_sigmoid((*excite_)(relu((*squeeze_)(mean(y, {2, 3})))), gate_slope_);
  return (*narrow_)(y, adds_input_ ? x : Tensor());
}

Module::Names batch_norm_parameters(const Module& module) {
  const NamedTensors state = module.state();
  Module::Names names;
  for (const auto& [name, parameter] : module.parameters()) {
    if (state.contains(name.substr(0, name.rfind('.')) + "._mean")) names.insert(name);
  }
  return names;
}

}  // namespace dyseg
