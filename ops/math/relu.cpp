#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/launch.h>
#include <dyseg/ops/ops.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

// The libraries do not promise ReLU on bfloat16, so these stand in for them.
struct Rectify {
  const BFloat16* x;
  BFloat16* y;
  DYSEG_HD void operator()(int64_t i) const { y[i] = static_cast<float>(x[i]) < 0 ? BFloat16(0.0F) : x[i]; }
};

struct Gate {
  const BFloat16 *y, *dy;
  BFloat16* dx;
  DYSEG_HD void operator()(int64_t i) const { dx[i] = static_cast<float>(y[i]) > 0 ? dy[i] : BFloat16(0.0F); }
};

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
  const Tensor y = empty_like(x);
  if (is_bfloat16(x)) {
    for_each(x.device(), x.count(), Rectify{x.data<BFloat16>(), y.mutable_data<BFloat16>()});
  } else {
    backend(x.device()).relu_forward(x, y);
  }
  // The next layer keeps y anyway, so saving it instead of x costs no memory.
  return op.record(y, [y = save(y)](const Tensor& dy, Grads& grads) {
    Tensor dx = empty_like(dy);
    if (is_bfloat16(dy)) {
      for_each(dy.device(), dy.count(),
               Gate{y.get().data<BFloat16>(), dy.data<BFloat16>(), dx.mutable_data<BFloat16>()});
    } else {
      backend(dy.device()).relu_backward(y.get(), dy, dx);
    }
    grads.add(0, std::move(dx));
  });
}

}  // namespace dyseg
