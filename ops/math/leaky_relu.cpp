#include <dyseg/ops/support/chain_rule.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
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
