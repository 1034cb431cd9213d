#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/ops/ops.h>
#include <dyseg/ops/support/chain_rule.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

struct Logistic {
  DYSEG_HD float operator()(float x) const { return logistic(x); }
};

struct LogisticGradient {
  DYSEG_HD float operator()(float y, float dy) const { return dy * y * (1 - y); }
};

/// A rounded y leaves nothing of 1 - y.
struct GradientFromInput {
  DYSEG_HD float operator()(float x, float dy) const { return dy * logistic(x) * logistic(-x); }
};

const DescribedOp kSigmoid({
    .name = "sigmoid",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return sigmoid(in[0]); },
    .reach = Reach::of_pixel,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Sigmoid", out.inputs); },
    .cases = single_inputs,
    .reference =
        [](const Arrays& in, const Attributes& /*a*/) {
          return exact::map(in[0], [](double v) { return 1 / (1 + std::exp(-v)); });
        },
});

}  // namespace

Tensor sigmoid(const Tensor& x) {
  const Op op(kSigmoid, {x});
  const Tensor y = elementwise(Logistic{}, x);
  return op.record(y, [kept = save(is_bfloat16(x) ? x : y)](const Tensor& dy, Grads& grads) {
    grads.add(0, is_bfloat16(dy) ? map_gradient(GradientFromInput{}, kept.get(), dy)
                                 : map_gradient(LogisticGradient{}, kept.get(), dy));
  });
}

namespace {

struct Softplus {
  DYSEG_HD float operator()(float x) const { return (x < 0 ? 0 : x) + log1pf(exp_nonpositive(-fabsf(x))); }
  DYSEG_HD float operator()(float x, float dy) const { return dy * logistic(x); }
};

const DescribedOp kSoftplus({
    .name = "softplus",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return softplus(in[0]); },
    .reach = Reach::of_pixel,
    .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return out.node("Softplus", out.inputs); },
    .cases = single_inputs,
    .reference =
        [](const Arrays& in, const Attributes& /*a*/) {
          return exact::map(in[0], [](double v) { return std::log1p(std::exp(v)); });
        },
});

}  // namespace

Tensor softplus(const Tensor& x) {
  const Op op(kSoftplus, {x});
  return op.record(elementwise(Softplus{}, x), [x = save(x)](const Tensor& dy, Grads& grads) {
    grads.add(0, map_gradient(Softplus{}, x.get(), dy));
  });
}

}  // namespace dyseg
