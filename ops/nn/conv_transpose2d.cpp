// The data gradient of a convolution from the result to x, and so the other way round in backward.
#include <dyseg/ops/nn.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

using Pass = Convolution::Pass;

Shape result_shape(const Shape& x, const Shape& w, const ConvOptions& o, Size2 extra) {
  return {x[0], w[1] * o.groups,
          (x[2] - 1) * o.stride.height - 2 * o.padding.height + o.dilation.height * (w[2] - 1) + extra.height + 1,
          (x[3] - 1) * o.stride.width - 2 * o.padding.width + o.dilation.width * (w[3] - 1) + extra.width + 1};
}

Attributes attributes_of(const ConvOptions& options, Size2 extra) {
  Attributes attributes = conv_attributes(options);
  attributes.insert(attributes.end(), {{"output_padding_h", extra.height}, {"output_padding_w", extra.width}});
  return attributes;
}

/// A source runs without padding, and with as much added at its end as reaches the next pixel's start.
Reach transposed_reach(const OpCall& call) {
  const ConvOptions o = conv_options(call.attributes);
  const auto held = [o, x = call.inputs[0], w = call.inputs[1]](const Box& box) {
    const auto row = [&](int64_t at) {
      return std::clamp<int64_t>((at + o.padding.height) / o.stride.height, 0, x[2] - 1);
    };
    const auto column = [&](int64_t at) {
      return std::clamp<int64_t>((at + o.padding.width) / o.stride.width, 0, x[3] - 1);
    };
    return Box::between(
        {row(box.top - o.dilation.height * (w[2] - 1)), column(box.left - o.dilation.width * (w[3] - 1))},
        {row(box.bottom() - 1) + 1, column(box.right() - 1) + 1});
  };
  return {Reach::Kind::Local,
          [=](size_t input, const Box& box) { return input == 0 ? std::optional(held(box)) : std::nullopt; },
          [=](const Tensors& in, const Box& /*box*/) {
            return conv_transpose2d(in[0], in[1], in[2], {o.stride, 0, o.dilation, o.groups},
                                    {o.stride.height - 1, o.stride.width - 1});
          },
          [=](const Box& box) {
            return Size2(held(box).top * o.stride.height - o.padding.height,
                         held(box).left * o.stride.width - o.padding.width);
          }};
}

Array exact_transposed(const Arrays& in, const Attributes& a) {
  const Array& x = in[0];
  const Array& w = in[1];
  const ConvOptions o = conv_options(a);
  Array y = exact::generate(result_shape(x.shape, w.shape, o, a.pair("output_padding")),
                            [&](const Index& i) { return in[2].value_or(i[1], 0); });
  exact::visit(x.shape, [&](const Index& i) {
    exact::visit(w.shape.with(0, 1), [&](const Index& tap) {
      const Index to{i[0], i[1] / (x.shape[1] / o.groups) * w.shape[1] + tap[1],
                     i[2] * o.stride.height - o.padding.height + tap[2] * o.dilation.height,
                     i[3] * o.stride.width - o.padding.width + tap[3] * o.dilation.width};
      if (to[2] >= 0 && to[2] < y.shape[2] && to[3] >= 0 && to[3] < y.shape[3])
        y.values[y.offset(to)] += x.at(i) * w.at(tap, 0, i[1]);
    });
  });
  return y;
}

OpCases transposed_cases() {
  OpCases cases;
  const auto add = [&](const Shape& x, const Shape& w, Drawn bias, const ConvOptions& options, Size2 extra) {
    cases.push_back({{{x}, {w, Drawn::Weight}, {{w[1] * options.groups}, bias}}, attributes_of(options, extra)});
  };
  add({2, 16, 5, 7}, {16, 8, 2, 2}, Drawn::Weight, {.stride = 2}, 0);
  add({1, 5, 6, 7}, {5, 3, 3, 3}, Drawn::Absent, {.stride = 2, .padding = 1}, 1);
  add({2, 16, 7, 9}, {16, 16, 3, 3}, Drawn::Weight, {.padding = 1}, 0);
  add({1, 6, 5, 6}, {6, 2, 4, 1}, Drawn::Weight, {{2, 3}, {1, 0}, {2, 1}, 3}, {0, 2});
  return cases;
}

const DescribedOp kConvTranspose2d({
    .name = "conv_transpose2d",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return conv_transpose2d(in[0], in[1], in[2], conv_options(a), a.pair("output_padding"));
        },
    .reach = transposed_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          auto settings = conv_settings(call.attributes);
          const Size2 extra = call.attributes.pair("output_padding");
          settings.emplace_back("output_padding", Integers{extra.height, extra.width});
          return out.node("ConvTranspose", out.inputs, settings);
        },
    .cost =
        [](const OpCall& call) {
          return std::max<int64_t>(call.inputs[0].count() * call.inputs[1].stride(0) / call.output.count(), 1);
        },
    .cases = transposed_cases,
    .reference = exact_transposed,
});

Convolution checked(const Tensor& x, const Tensor& w, const Tensor& bias, const ConvOptions& o, Size2 extra) {
  check_feature_map(x);
  DYSEG_CHECK(w.rank() == 4 && w.count() > 0 && w.size(0) == x.size(1) && o.groups > 0 && x.size(1) % o.groups == 0,
              "input {} in {} groups needs a weight [{}, K / groups, R, S], got {}", x.shape(), o.groups, x.size(1),
              w.shape());
  DYSEG_CHECK(std::min({o.stride.height, o.stride.width, o.dilation.height, o.dilation.width}) > 0 &&
                  std::min({o.padding.height, o.padding.width, extra.height, extra.width}) >= 0 &&
                  extra.height < o.stride.height && extra.width < o.stride.width,
              "stride and dilation must be positive, no padding negative, and the output padding below the stride");
  DYSEG_CHECK(!o.same_padding, "same_padding is for conv2d alone");
  const Shape y = result_shape(x.shape(), w.shape(), o, extra);
  DYSEG_CHECK(y.count() > 0, "the padding leaves nothing of input {}", x.shape());
  if (bias.defined()) check_channel_vector("bias", bias, y[1]);
  return {y, w.shape(), x.shape(), o.stride, o.padding, o.dilation, o.groups};
}

}  // namespace

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                        Size2 output_padding) {
  const Tensor input = for_convolution(x);
  const Tensor filters = weight_for_convolution(weight);
  const Op op(kConvTranspose2d, {input, filters, bias}, attributes_of(options, output_padding));
  const Convolution back = checked(input, filters, bias, options, output_padding);
  const Tensor y = empty(back.x, input.device(), input.dtype());
  backend(y.device()).convolve(back, Pass::DataGradient, y, filters, input, {});
  Epilogue{.shift = bias}.apply(y);
  return op.record(y, [back, weight_type = filters.dtype(), x = save_if(filters.requires_grad(), input),
                       w = save_if(input.requires_grad(), filters)](const Tensor& dy, Grads& grads) {
    if (grads.needs(2)) grads.add(2, sum_pixels(dy));
    if (grads.needs(1)) {
      const Tensor dw = empty(back.w, dy.device(), weight_type);
      backend(dy.device()).convolve(back, Pass::WeightGradient, dy, dw, x.get(), {});
      grads.add(1, dw);
    }
    if (!grads.needs(0)) return;
    Tensor dx = empty(back.y, dy.device(), dy.dtype());
    backend(dy.device()).convolve(back, Pass::Forward, dy, w.get(), dx, {});
    grads.add(0, std::move(dx));
  });
}

}  // namespace dyseg
