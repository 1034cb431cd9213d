#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// The runs of `length` elements, `stride` apart, that each get a softmax.
struct Runs {
  int64_t length, stride;
  DYSEG_HD int64_t start(int64_t run) const { return run / stride * length * stride + run % stride; }
};

struct Forward {
  Runs runs;
  const float* x;
  float* y;
  DYSEG_HD void operator()(int64_t run) const {
    const float* in = x + runs.start(run);
    float* out = y + runs.start(run);
    const float largest = largest_of(in, runs.length, runs.stride);
    float total = 0;
    for (int64_t k = 0; k < runs.length; ++k) out[k * runs.stride] = exp_nonpositive(in[k * runs.stride] - largest);
    for (int64_t k = 0; k < runs.length; ++k) total += out[k * runs.stride];
    for (int64_t k = 0; k < runs.length; ++k) out[k * runs.stride] /= total;
  }
};

/// dx = y (dy - sum(dy y))
struct Gradient {
  Runs runs;
  const float *y, *dy;
  float* dx;
  DYSEG_HD void operator()(int64_t run) const {
    const int64_t begin = runs.start(run);
    const int64_t end = begin + runs.length * runs.stride;
    float expected = 0;
    for (int64_t i = begin; i < end; i += runs.stride) expected += dy[i] * y[i];
    for (int64_t i = begin; i < end; i += runs.stride) dx[i] = y[i] * (dy[i] - expected);
  }
};

Array exact_softmax(const Arrays& in, const Attributes& a) {
  const Array powers = exact::map(in[0], [](double v) { return std::exp(v); });
  return exact::zip(powers, exactly("sum", {powers}, a), std::divides());
}

const DescribedOp kSoftmax({
    .name = "softmax",
    .run = [](const Tensors& in, const Attributes& a) { return softmax(in[0], a.axis()); },
    .reach = axis_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return out.node("Softmax", out.inputs, {{"axis", call.attributes.integer("axis")}});
        },
    .cases =
        [] {
          return on_any_shape([](OpCases& cases, const Shape& x) {
            for (int axis = 0; axis < x.rank(); ++axis) cases.push_back({{{x}}, {{"axis", axis}}});
          });
        },
    .reference = exact_softmax,
});

}  // namespace

Tensor softmax(const Tensor& x, int axis) {
  if (is_bfloat16(x)) return softmax(to_float32(x), axis);
  const Op op(kSoftmax, {x}, {{"axis", axis}});
  check_axis(x, axis);
  const Runs runs{x.size(axis), x.shape().stride(axis)};
  const Tensor y = empty_like(x);
  for_each(x.device(), x.count() / runs.length, Forward{runs, x.data(), y.mutable_data()});
  return op.record(y, [y = save(y), runs](const Tensor& dy, Grads& grads) {
    Tensor dx = empty_like(dy);
    for_each(dy.device(), dy.count() / runs.length, Gradient{runs, y.get().data(), dy.data(), dx.mutable_data()});
    grads.add(0, std::move(dx));
  });
}

}  // namespace dyseg
