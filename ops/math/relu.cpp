#include <dyseg/framework/backend/backend.h>
#include <dyseg/ops/ops.h>
#include <dyseg/ops/support/chain_rule.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

struct Rectify {
  DYSEG_HD float operator()(float x) const { return x < 0 ? 0 : x; }
};

/// The libraries do not promise ReLU on bfloat16. With our own batch norm comes our own ReLU.
bool goes_to_library(const Tensor& x) {
  return !is_bfloat16(x) && !(on_tuned_path(x) && backend(x.device()).options().fused_norm);
}

const DescribedOp kRelu({
    .name = "relu",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return relu(in[0]); },
    .reach = Reach::of_pixel,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Relu", out.inputs); },
    .cases = single_inputs,
    .reference = [](const Arrays& in,
                    const Attributes& /*a*/) { return exact::map(in[0], [](double v) { return std::max(v, 0.0); }); },
});

}  // namespace

Tensor relu(const Tensor& x) {
  const Op op(kRelu, {x});
  const bool by_library = goes_to_library(x);
  const Tensor y = by_library ? empty_like(x) : elementwise(Rectify{}, x);
  if (by_library) backend(x.device()).relu_forward(x, y);
  // The next layer keeps y anyway, so saving it instead of x costs no memory.
  return op.record(y, [by_library, y = save(y)](const Tensor& dy, Grads& grads) {
    Tensor dx = by_library ? empty_like(dy) : map_gradient(ReluGate{}, y.get(), dy);
    if (by_library) backend(dy.device()).relu_backward(y.get(), dy, dx);
    grads.add(0, std::move(dx));
  });
}

namespace {

struct Leak {
  float slope;
  DYSEG_HD float operator()(float x) const { return x > 0 ? x : x * slope; }
};

struct LeakGradient {
  float slope;
  DYSEG_HD float operator()(float y, float dy) const { return y > 0 ? dy : dy * slope; }
};

const DescribedOp kLeakyRelu({
    .name = "leaky_relu",
    .run = [](const Tensors& in, const Attributes& a) { return leaky_relu(in[0], a.real("slope")); },
    .reach = Reach::of_pixel,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return out.node("LeakyRelu", out.inputs, {{"alpha", call.attributes.real("slope")}});
        },
    .cases =
        [] { return on_maps([](OpCases& cases, const Shape& x) {
               cases.push_back({{{x}}, {{"slope", 0.2F}}});
             }); },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exact::map(in[0], [&](double v) { return std::max(v, a.number("slope") * v); });
        },
});

}  // namespace

Tensor leaky_relu(const Tensor& x, float slope) {
  const Op op(kLeakyRelu, {x}, {{"slope", slope}});
  DYSEG_CHECK(slope >= 0, "the slope must not be negative, got {}", slope);
  const Tensor y = elementwise(Leak{slope}, x);
  return op.record(y, [y = save(y), slope](const Tensor& dy, Grads& grads) {
    grads.add(0, map_gradient(LeakGradient{slope}, y.get(), dy));
  });
}

}  // namespace dyseg
