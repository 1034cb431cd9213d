// A linear layer is a 1 x 1 convolution, and so has its products, its rounding and its place in plans and exports.
#include <dyseg/ops/nn.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

Array exact_linear(const Arrays& in, const Attributes& /*a*/) {
  const Array& x = in[0];
  const int axis = channel_axis(x.shape);
  return exact::generate(x.shape.with(axis, in[1].shape[0]), [&](const Index& i) {
    const int64_t k = i[x.slot(axis)];
    double total = in[2].value_or(k, 0);
    for (int64_t c = 0; c < x.shape[axis]; ++c) total += x.at(i, axis, c) * in[1].at({0, 0, k, c});
    return total;
  });
}

const DescribedOp kLinear({
    .name = "linear",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return linear(in[0], in[1], in[2]); },
    .cases =
        [] {
          return on_any_shape([](OpCases& cases, const Shape& x) {
            cases.push_back(
                {{{x}, {{6, x[channel_axis(x)]}, Drawn::Weight}, {{6}, x[0] == 2 ? Drawn::Absent : Drawn::Weight}}});
          });
        },
    .reference = exact_linear,
});

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const int axis = channel_axis(x.shape());
  DYSEG_CHECK(x.rank() > 0 && x.count() > 0 && weight.rank() == 2 && weight.size(1) == x.size(axis),
              "linear: input {} needs a weight [K, its channels], got {}", x.shape(), weight.shape());
  const Tensor filters = weight.view({weight.size(0), weight.size(1), 1, 1});
  if (x.rank() == 4) return conv2d(x, filters, bias);
  const Tensor rows = x.view({1, x.size(axis), x.count() / x.size(axis), 1});
  return conv2d(rows, filters, bias).view(x.shape().with(axis, weight.size(0)));
}

}  // namespace dyseg
