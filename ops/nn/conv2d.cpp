#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/bf16_weights.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/op_description.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/nn/batch_norm/folded_norm.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

using Pass = Convolution::Pass;

Size2 extent_of(const Shape& w, const ConvOptions& o) {
  return {o.dilation.height * (w[2] - 1) + 1, o.dilation.width * (w[3] - 1) + 1};
}

Size2 result_plane(Size2 x, const Shape& w, const ConvOptions& o) {
  const auto along = [&](int64_t length, int64_t extent, int64_t stride, int64_t padding) {
    const int64_t travel = o.same_padding ? length - 1 : length + 2 * padding - extent;
    return travel < 0 ? 0 : travel / stride + 1;
  };
  const Size2 extent = extent_of(w, o);
  return {along(x.height, extent.height, o.stride.height, o.padding.height),
          along(x.width, extent.width, o.stride.width, o.padding.width)};
}

Convolution describe(const Tensor& x, const Tensor& w, const Tensor& bias, const ConvOptions& options) {
  check_feature_map(x);
  DYSEG_CHECK(x.dtype() == DType::Float32 || is_bfloat16(x), "the input holds {}; cast it to float32",
              name_of(x.dtype()));
  DYSEG_CHECK(w.rank() == 4 && w.count() > 0, "expected a weight [K, C / groups, R, S], got {}", w.shape());
  DYSEG_CHECK(options.groups > 0 && w.size(0) % options.groups == 0, "weight {} does not divide into {} groups",
              w.shape(), options.groups);
  DYSEG_CHECK(x.size(1) == w.size(1) * options.groups, "input {} has {} channels, but weight {} needs {}", x.shape(),
              x.size(1), w.shape(), w.size(1) * options.groups);
  if (bias.defined()) check_channel_vector("bias", bias, w.size(0));
  const auto least = [](Size2 size) { return std::min(size.height, size.width); };
  DYSEG_CHECK(least(options.stride) > 0 && least(options.dilation) > 0 && least(options.padding) >= 0,
              "stride {} and dilation {} must be positive, and padding {} not negative", least(options.stride),
              least(options.dilation), least(options.padding));
  const Shape y = with_plane({x.size(0), w.size(0)}, result_plane(x.plane(), w.shape(), options));
  DYSEG_CHECK(y.count() > 0, "input {} is smaller than what weight {} covers at dilation {}", x.shape(), w.shape(),
              std::max(options.dilation.height, options.dilation.width));
  return {x.shape(), w.shape(), y, options.stride, options.padding, options.dilation, options.groups};
}

/// With the padding in front that same_padding stands for. The attributes keep it, so a tile is padded as its plane is.
ConvOptions resolve_padding(ConvOptions options, const Tensor& x, const Tensor& w) {
  if (!options.same_padding) return options;
  DYSEG_CHECK(options.dilation == 1, "same_padding takes no dilation, which ONNX Runtime would refuse");
  options.padding = 0;
  const Size2 total = describe(x, w, {}, options).end_padding();
  options.padding = {total.height / 2, total.width / 2};
  return options;
}

Tensor padded_conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options);
Tensor padded_conv2d_and_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                              const BatchNormTensors& tensors, float epsilon, const NormTail& tail,
                              Curve curve = Curve::None);
Tensor conv2d_and_gelu(const Tensors& in, const Attributes& attributes);

Tensor in_weight_type(const Tensor& weight) {
  return weight.defined() && backend(weight.device()).weight_type() == DType::Float32 ? to_float32(weight)
                                                                                      : for_convolution(weight);
}

Tensor bent(const Tensor& y, Curve curve) {
  if (curve == Curve::Relu6) return clamp(y, 0, 6);
  if (curve == Curve::HardSwish) return hard_swish(y);
  return curve == Curve::Gelu ? gelu(y) : y;
}

Curve curve_of(const OpCall& call) {
  const std::string_view name = call.op->name;
  if (name == "clamp" && call.attributes.real("least") == 0 && call.attributes.real("most") == 6) return Curve::Relu6;
  return name == "hard_swish" ? Curve::HardSwish : name == "gelu" ? Curve::Gelu : Curve::None;
}

Tensor convolved(const Convolution& convolution, const Tensor& x, const Tensor& weight, Epilogue epilogue) {
  Backend& device = backend(x.device());
  const Curve afterwards =
      device.applies_curves(convolution) ? Curve::None : std::exchange(epilogue.curve, Curve::None);
  const Tensor y = empty(convolution.y, x.device(), x.dtype());
  device.convolve(convolution, Pass::Forward, x, weight, y, epilogue);
  return bent(y, afterwards);
}

/// With what the input's other users have left, which on the tuned path it adds to in place.
Tensor data_gradient(const Convolution& convolution, const Tensor& weight, const Tensor& dy, Tensor others) {
  Tensor dx = others.defined() && on_tuned_path(dy) ? overwrite_or_allocate(others)
                                                    : empty(convolution.x, dy.device(), dy.dtype());
  backend(dy.device()).convolve(convolution, Pass::DataGradient, dx, weight, dy, {.addend = std::move(others)});
  return dx;
}

Array exact_conv2d(const Arrays& in, const Attributes& a) {
  const Array& x = in[0];
  const Array& w = in[1];
  const ConvOptions o = conv_options(a);
  const Shape result = with_plane({x.shape[0], w.shape[0]}, result_plane(plane_of(x.shape), w.shape, o));
  return exact::generate(result, [&](const Index& i) {
    const int64_t channels = w.shape[1];
    const int64_t first_channel = i[1] / (w.shape[0] / o.groups) * channels;
    double total = in[2].value_or(i[1], 0);
    for (int64_t r = 0; r < w.shape[2]; ++r) {
      for (int64_t s = 0; s < w.shape[3]; ++s) {
        const int64_t y = i[2] * o.stride.height - o.padding.height + r * o.dilation.height;
        const int64_t z = i[3] * o.stride.width - o.padding.width + s * o.dilation.width;
        if (y < 0 || y >= x.shape[2] || z < 0 || z >= x.shape[3]) continue;
        for (int64_t c = 0; c < channels; ++c) total += x.at({i[0], first_channel + c, y, z}) * w.at({i[1], c, r, s});
      }
    }
    return total;
  });
}

OpCases conv2d_cases() {
  OpCases cases;
  const auto add = [&](const Shape& x, const Shape& w, Drawn bias, const ConvOptions& options) {
    cases.push_back({{{x}, {w, Drawn::Weight}, {{w[0]}, bias}}, conv_attributes(options)});
  };
  using enum Drawn;
  add({2, 19, 5, 7}, {11, 19, 1, 1}, Weight, {});
  add({2, 32, 1, 1}, {16, 32, 1, 1}, Weight, {});
  add({1, 16, 7, 5}, {32, 16, 1, 1}, Absent, {.stride = 2});
  add({2, 16, 7, 9}, {16, 16, 3, 3}, Absent, {.padding = 1});
  add({2, 3, 13, 11}, {32, 3, 3, 3}, Absent, {.stride = 2, .padding = 1});
  add({1, 1, 7, 9}, {1, 1, 3, 3}, Weight, {.padding = 1});
  add({2, 5, 9, 11}, {7, 5, 3, 3}, Weight, {.padding = 2, .dilation = 2});
  add({2, 16, 3, 5}, {16, 16, 3, 3}, Absent, {.padding = 4, .dilation = 4});
  add({2, 6, 5, 7}, {9, 2, 3, 3}, Weight, {.padding = 1, .groups = 3});
  add({1, 16, 7, 5}, {16, 1, 3, 3}, Weight, {.stride = 2, .padding = 1, .groups = 16});
  add({2, 11, 9, 10}, {8, 11, 4, 4}, Weight, {.stride = 2, .padding = 1});
  add({1, 3, 11, 8}, {4, 3, 3, 2}, Absent, {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 3}});
  add({2, 18, 8, 7}, {36, 18, 3, 3}, Absent, {.stride = 2, .padding = {0, 1}, .same_padding = true});
  add({1, 18, 9, 8}, {11, 18, 3, 3}, Weight, {.padding = 1});
  add({1, 8, 3, 12}, {8, 1, 1, 7}, Weight, {.padding = {0, 3}, .groups = 8});
  add({2, 4, 5, 6}, {24, 1, 3, 3}, Weight, {.stride = 2, .padding = 1, .groups = 4});
  add({2, 19, 6, 7}, {19, 1, 3, 3}, Weight, {.padding = 3, .dilation = 3, .groups = 19});
  return cases;
}

/// conv2d_and_norm's inputs are conv2d's, the norm's four, and from this one on places for a shortcut.
constexpr size_t kFirstShortcut = 7;

Reach conv2d_reach(const OpCall& call) {
  const ConvOptions o = conv_options(call.attributes);
  const Shape w = call.inputs[1];
  Reach reach = Reach::of_window(call, extent_of(w, o), o.stride, o.padding);
  // A shortcut must match all that the op makes of its source.
  reach.source = [=, own = reach](size_t input, const Box& box) {
    const std::optional<Box> held = own.source(input < kFirstShortcut ? input : 0, box);
    if (input < kFirstShortcut || !held) return held;
    const Size2 corner = own.corner(box);
    const Size2 made = result_plane(held->size(), w, o);
    return std::optional(Box{corner.height, corner.width, made.height, made.width});
  };
  return reach;
}

std::optional<Fold> absorb(const OpCall& call, const OpCall& next, size_t position);

const DescribedOp kConv2d({
    .name = "conv2d",
    .run = [](const Tensors& in, const Attributes& a) { return padded_conv2d(in[0], in[1], in[2], conv_options(a)); },
    .reach = conv2d_reach,
    .onnx = [](const OpCall& call,
               OnnxWriter& out) { return out.node("Conv", out.inputs, conv_settings(call.attributes)); },
    .cost = [](const OpCall& call) { return call.inputs[1].stride(0); },
    .absorb = absorb,
    .cases = conv2d_cases,
    .reference = exact_conv2d,
});

const DescribedOp kConv2dAndNorm({
    .name = "conv2d_and_norm",
    .run =
        [](const Tensors& in, const Attributes& a) {
          const NoGrad no_grad;
          return padded_conv2d_and_norm(in[0], in[1], in[2], conv_options(a), {in[3], in[4], in[5], in[6]},
                                        a.real("epsilon"), {in.back(), a.flag("relu")},
                                        static_cast<Curve>(a.integer("curve")));
        },
    .reach = conv2d_reach,
    .absorb = absorb,
    .cases =
        [] {
          const Shape x{2, 16, 7, 9};
          const OpCase::Input each{{16}, Drawn::Fixed};
          OpCases cases;
          for (const auto& [w, curve] : {std::pair(Shape{16, 16, 3, 3}, Curve::None),
                                         {{16, 16, 3, 3}, Curve::HardSwish},
                                         {{16, 16, 1, 1}, Curve::HardSwish},
                                         {{16, 1, 3, 3}, Curve::Gelu}}) {
            Attributes attributes = conv_attributes({.padding = w[2] / 2, .groups = 16 / w[1]});
            attributes.insert(attributes.end(), {{"epsilon", 1e-5F}, {"relu", curve == Curve::None}, {"curve", curve}});
            cases.push_back({{{x}, {w, Drawn::Weight}, each, each, each, each, each, {x}}, attributes});
          }
          return cases;
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          Array y = exact_norm_of(exact_conv2d(in, a), in, 3, a);
          const auto curve = static_cast<Curve>(a.integer("curve"));
          if (curve == Curve::Relu6) return exactly("clamp", {y}, {{"least", 0}, {"most", 6}});
          return curve == Curve::None ? y : exactly(curve == Curve::Gelu ? "gelu" : "hard_swish", {y});
        },
    .has_gradient = false,
});

/// Its inputs are conv2d's, without a bias, and then bias_and_gelu's.
const DescribedOp kConv2dAndGelu({
    .name = "conv2d_and_gelu",
    .run = conv2d_and_gelu,
    .reach = conv2d_reach,
    .cases =
        [] {
          return OpCases{
              {{{{2, 16, 7, 9}}, {{24, 16, 1, 1}, Drawn::Weight}, {{24}, Drawn::Absent}, {{24}, Drawn::Weight}},
               conv_attributes({})}};
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exactly("bias_and_gelu", {exact_conv2d(in, a), in[3]});
        },
    .has_gradient = false,
});

Tensor conv2d_and_gelu(const Tensors& in, const Attributes& attributes) {
  const NoGrad no_grad;
  const ConvOptions options = conv_options(attributes);
  const Convolution convolution = describe(in[0], in[1], in[3], options);
  if (!backend(in[0].device()).applies_curves(convolution))
    return bias_and_gelu(padded_conv2d(in[0], in[1], {}, options), in[3]);
  const Op op(kConv2dAndGelu, in, attributes);
  return op.record(
      convolved(convolution, for_convolution(in[0]), in_weight_type(in[1]), {.shift = in[3], .curve = Curve::Gelu}));
}

/// In the order of the epilogue: batch norm, a shortcut, an activation.
std::optional<Fold> absorb(const OpCall& call, const OpCall& next, size_t position) {
  Attributes attributes = call.attributes;
  if (call.op == &kConv2d) {
    if (next.op == &described_op("bias_and_gelu") && position == 0 && !call.has(2))
      return Fold{&kConv2dAndGelu, attributes};
    if (next.op != &described_op("batch_norm") || position != 0 || next.attributes.flag("use_batch_statistics"))
      return std::nullopt;
    attributes.insert(attributes.end(), {{"epsilon", next.attributes.number("epsilon")},
                                         {"relu", next.attributes.flag("relu")},
                                         {"curve", Curve::None}});
    return Fold{&kConv2dAndNorm, attributes};
  }
  if (attributes.flag("curve")) return std::nullopt;
  if (const Curve curve = curve_of(next); curve != Curve::None) {
    *std::ranges::find(attributes, std::string_view("curve"), &Attribute::name) = {"curve", curve};
    return Fold{call.op, attributes};
  }
  const bool adds =
      next.op == &described_op("add") && next.inputs[0] == next.inputs[1] && !call.has(call.inputs.size() - 1);
  if (attributes.flag("relu") || (!adds && next.op != &described_op("relu"))) return std::nullopt;
  attributes.emplace_back("relu", !adds);
  return Fold{call.op, attributes};
}

Tensor record_conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const Op op(kConv2d, {x, weight, bias}, conv_attributes(options));
  const Convolution convolution = describe(x, weight, bias, options);
  // Each gradient reads only the other input, so a frozen weight keeps no activation alive.
  const auto backward = [convolution, weight_type = weight.dtype(), x = save_if(weight.requires_grad(), x),
                         weight = save_if(x.requires_grad(), weight)](const Tensor& dy, Grads& grads) {
    if (grads.needs(2)) grads.add(2, sum_pixels(dy));
    if (grads.needs(1)) {
      const Tensor dw = empty(convolution.w, dy.device(), weight_type);
      backend(dy.device()).convolve(convolution, Pass::WeightGradient, x.get(), dw, dy, {});
      grads.add(1, dw);
    }
    if (grads.needs(0)) grads.add(0, data_gradient(convolution, weight.get(), dy, grads.take(0)));
  };
  return op.record(convolved(convolution, x, weight, {.shift = bias}), backward);
}

Tensor padded_conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const bool fuses_bias = bias.defined() && on_tuned_path(bias);  // cuDNN adds only one of the result's type.
  const Tensor input = for_convolution(x);
  const Tensor filters = weight_for_convolution(weight);
  return record_conv2d(input, filters, fuses_bias ? weight_for_convolution(bias) : bias, options);
}

Tensor padded_conv2d_and_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                              const BatchNormTensors& tensors, float epsilon, const NormTail& tail, Curve curve) {
  if (PlainOps::active() || !NoGrad::active()) {
    return bent(batch_norm(padded_conv2d(x, weight, bias, options), tensors,
                           {.use_batch_statistics = false, .epsilon = epsilon}, tail),
                curve);
  }
  Attributes attributes = conv_attributes(options);
  attributes.insert(attributes.end(), {{"epsilon", epsilon}, {"relu", tail.relu}, {"curve", curve}});
  const Op op(kConv2dAndNorm,
              {x, weight, bias, tensors.scale, tensors.bias, tensors.mean, tensors.variance, tail.shortcut},
              attributes);
  const Convolution convolution = describe(x, weight, bias, options);
  check_norm(convolution.y, tensors, tail);
  const Tensor input = for_convolution(x);
  const Tensor shortcut = for_convolution(tail.shortcut);
  if (on_tuned_path(x)) {  // cuDNN fuses no scale.
    const FoldedNorm norm = fold_into_weight(weight, weight.size(1), bias, tensors, epsilon, input.dtype());
    return op.record(convolved(convolution, input, norm.weight, {{}, norm.shift, shortcut, tail.relu, curve}));
  }
  const FoldedNorm norm = fold_norm(bias, tensors, epsilon);
  return op.record(
      convolved(convolution, input, in_weight_type(weight), {norm.gain, norm.shift, shortcut, tail.relu, curve}));
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  return padded_conv2d(x, weight, bias, resolve_padding(options, x, weight));
}

Tensor conv2d_and_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                       const BatchNormTensors& tensors, float epsilon, const NormTail& tail) {
  return padded_conv2d_and_norm(x, weight, bias, resolve_padding(options, x, weight), tensors, epsilon, tail);
}

Tensor weight_for_convolution(const Tensor& weight) {
  if (!weight.defined() || weight.dtype() != DType::Float32 || !multiplies_bfloat16(weight.device()) ||
      !on_tuned_path(weight) || !is_leaf(weight))
    return in_weight_type(weight);
  static const OpDescription& conversion = described_op("convert");
  const Op op(conversion, {weight}, {{"to", DType::BFloat16}});
  return op.record(bf16_weight(weight), [](const Tensor& dy, Grads& grads) { grads.add(0, dy); });
}

}  // namespace dyseg
