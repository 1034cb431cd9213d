#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/backend/launch_rows.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// The runs of `length` elements, `stride` apart, that each get a softmax. A run is a row of the grid.
template <bool AreNeighbours>
struct Runs {
  int64_t length, stride;
  DYSEG_HD int64_t start(int64_t run) const {
    return AreNeighbours ? run * length : run / stride * length * stride + run % stride;
  }
  DYSEG_HD int64_t step() const { return AreNeighbours ? 1 : stride; }
};

template <class T, bool AreNeighbours>
struct Softmax {
  Runs<AreNeighbours> runs;
  const T* x;
  T* y;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    const T* in = x + runs.start(row.index);
    T* out = y + runs.start(row.index);
    const float largest = max_along(row, [&](int64_t k) { return load<W>(in + k * runs.step()); });
    row.each([&](int64_t k) {
      const Packet<W> values = load<W>(in + k * runs.step());
      store(out + k * runs.step(), by_lane<W>([&](int lane) { return exp_nonpositive(values[lane] - largest); }));
    });
    const float total = sum_along(row, [&](int64_t k) { return load<W>(out + k * runs.step()); });
    row.each([&](int64_t k) {
      const Packet<W> powers = load<W>(out + k * runs.step());
      store(out + k * runs.step(), by_lane<W>([&](int lane) { return powers[lane] / total; }));
    });
  }
};

/// dx = y (dy - sum(dy y))
template <class T, bool AreNeighbours>
struct SoftmaxGradient {
  Runs<AreNeighbours> runs;
  const T *y, *dy;
  T* dx;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    const int64_t start = runs.start(row.index);
    const auto weighted = [&](int64_t k, float less) {
      const Packet<W> shares = load<W>(y + start + k * runs.step());
      const Packet<W> gradient = load<W>(dy + start + k * runs.step());
      return by_lane<W>([&](int lane) { return shares[lane] * (gradient[lane] - less); });
    };
    const float expected = sum_along(row, [&](int64_t k) { return weighted(k, 0); });
    row.each([&](int64_t k) { store(dx + start + k * runs.step(), weighted(k, expected)); });
  }
};

template <class T, bool AreNeighbours>
Tensor record_typed(const Op& op, const Tensor& x, int axis) {
  constexpr int kWidest = AreNeighbours ? widest<T>() : 1;
  const Runs<AreNeighbours> runs{x.size(axis), x.shape().stride(axis)};
  const Grid grid{x.count() / runs.length, runs.length};
  const Tensor y = empty_like(x);
  for_each_row<kWidest>(x.device(), grid, Softmax<T, AreNeighbours>{runs, x.data<T>(), y.mutable_data<T>()});
  return op.record(y, [y = save(y), runs, grid](const Tensor& dy, Grads& grads) {
    Tensor dx = empty_like(dy);
    for_each_row<kWidest>(
        dy.device(), grid,
        SoftmaxGradient<T, AreNeighbours>{runs, y.get().template data<T>(), dy.data<T>(), dx.mutable_data<T>()});
    grads.add(0, std::move(dx));
  });
}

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

const DescribedOp kLogSoftmax({
    .name = "log_softmax",
    .run = [](const Tensors& in, const Attributes& a) { return log_softmax(in[0], a.axis()); },
    .cases =
        [] {
          return OpCases{{{{{2, 3, 5, 7}, Drawn::Normal, 40}}, {{"axis", 1}}}, {{{{5, 7}}}, {{"axis", 0}}}};
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exact::map(exact_softmax(in, a), [](double v) { return std::log(v); });
        },
});

}  // namespace

Tensor softmax(const Tensor& x, int axis) {
  const Op op(kSoftmax, {x}, {{"axis", axis}});
  check_axis(x, axis);
  return dispatch_floating(x.dtype(), [&]<class T>(T) {
    return (x.shape().stride(axis) == 1 ? record_typed<T, true> : record_typed<T, false>)(op, x, axis);
  });
}

Tensor log_softmax(const Tensor& x, int axis) {
  check_axis(x, axis);
  const Tensor exact = to_float32(x);
  const Tensor shifted = exact - max(exact.detach(), {axis});
  return cast(shifted - log(sum(exp(shifted), {axis})), x.dtype());
}

}  // namespace dyseg
