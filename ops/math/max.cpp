#include <algorithm>
#include <cmath>

#include <dyseg/framework/launch.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// The grid's rows lie outside the axis, and its columns inside.
template <class T>
struct FindLargest {
  const T* in;
  T* out;
  int32_t* winners;
  int64_t length, inner;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    const T* run = in + row * length * inner + i;
    int32_t winner = 0;
    auto largest = static_cast<float>(run[0]);
    for (int32_t k = 1; k < length; ++k) {
      const auto value = static_cast<float>(run[k * inner]);
      winner +=
          (k - winner) * ((value > largest) | (value != value));  // A NaN must show. A branch would be mispredicted.
      largest = value != value ? value : (value > largest ? value : largest);
    }
    out[row * inner + i] = run[winner * inner];
    winners[row * inner + i] = winner;
  }
};

template <class T>
struct GiveToWinner {
  const T* dy;
  const int32_t* winners;
  T* dx;
  int64_t length, inner;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    const int64_t at = row / length * inner + i;
    dx[row * inner + i] = winners[at] == row % length ? dy[at] : T(0.0F);
  }
};

/// The maximum along one axis.
struct Stage {
  Stage(const Shape& input, int axis, Device device)
      : shape(input),
        length(input[axis]),
        inner(input.stride(axis)),
        winners(empty(input.with(axis, 1), device, DType::Int32)) {}

  Tensor forward(const Tensor& x) const {
    Tensor y = empty(winners.shape(), x.device(), x.dtype());
    dispatch_real(x.dtype(), [&]<class T>(T) {
      for_each(x.device(), {y.count() / inner, inner},
               FindLargest<T>{x.data<T>(), y.mutable_data<T>(), winners.mutable_data<int32_t>(), length, inner});
    });
    return y;
  }

  Tensor backward(const Tensor& dy) const {
    Tensor dx = empty(shape, dy.device(), dy.dtype());
    dispatch_real(dy.dtype(), [&]<class T>(T) {
      for_each(dy.device(), {dx.count() / inner, inner},
               GiveToWinner<T>{dy.data<T>(), winners.data<int32_t>(), dx.mutable_data<T>(), length, inner});
    });
    return dx;
  }

  Shape shape;
  int64_t length, inner;
  Tensor winners;
};

Reach max_reach(const OpCall& call) {
  Reach reach = reduction_reach(call);
  reach.join = [](const Tensor& a, const Tensor& b) { return max(keeping_type::concat({a, b}, 2), {2}); };
  return reach;
}

const DescribedOp kMax({
    .name = "max",
    .run = [](const Tensors& in, const Attributes& a) { return max(in[0], axes_of(a)); },
    .reach = max_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return out.node("ReduceMax", out.inputs, {{"axes", call.attributes.list("axis")}});
        },
    .cases = reduction_cases,
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exact_reduction(in[0], axes_of(a), -HUGE_VAL, [](double u, double v) { return std::max(u, v); });
        },
});

}  // namespace

Tensor max(const Tensor& x, const std::vector<int>& axes) {
  const Op op(kMax, {x}, axes_attributes(axes));
  DYSEG_CHECK(!axes.empty(), "no axis is given");
  std::vector<int> last_first = axes;  // So the first maximum in logical order wins.
  std::ranges::sort(last_first, std::greater());
  std::vector<Stage> stages;
  Tensor y = x;
  for (const int axis : last_first) {
    check_axis(x, axis);
    y = stages.emplace_back(y.shape(), axis, x.device()).forward(y);
  }
  return op.record(y, [stages](const Tensor& dy, Grads& grads) {
    Tensor dx = dy;
    for (size_t i = stages.size(); i-- > 0;) dx = stages[i].backward(dx);
    grads.add(0, std::move(dx));
  });
}

}  // namespace dyseg
