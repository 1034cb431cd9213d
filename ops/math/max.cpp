#include <algorithm>
#include <cmath>

#include <dyseg/framework/backend/launch_rows.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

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

// The same two for an axis whose elements are neighbours.

template <class T>
struct FindLargestOfRow {
  const T* in;
  T* out;
  int32_t* winners;
  int64_t length;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    const T* run = in + row.index * length;
    const float largest = max_along(row, [&](int64_t c) { return load<W>(run + c); });
    const float first = -max_along(row, [&](int64_t c) {
      const Packet<W> values = load<W>(run + c);
      return by_lane<W>([&](int lane) {
        const auto position = static_cast<float>(static_cast<int32_t>(c) + lane);
        const bool is_largest = values[lane] == largest;
        const bool is_nan = values[lane] != values[lane];
        return (is_largest | is_nan) ? -position : -INFINITY;
      });
    });
    if (!row.leads()) return;
    out[row.index] = static_cast<T>(largest);
    winners[row.index] = static_cast<int32_t>(first);
  }
};

template <class T>
struct GiveToWinnerOfRow {
  const T* dy;
  const int32_t* winners;
  T* dx;
  int64_t length;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    row.each([&, winner = winners[row.index], gradient = static_cast<float>(dy[row.index])](int64_t c) {
      store(dx + row.index * length + c,
            by_lane<W>([&](int lane) { return static_cast<int32_t>(c) + lane == winner ? gradient : 0; }));
    });
  }
};

/// The maximum along one axis.
struct Stage {
  Stage(const Shape& input, int axis, Device device)
      : shape(input),
        length(input[axis]),
        inner(input.stride(axis)),
        winners(empty(input.with(axis, 1), device, DType::Int32)) {}

  bool is_along_rows() const { return inner == 1 && length <= 1 << 24; }  // A float holds such positions exactly.

  Tensor forward(const Tensor& x) const {
    Tensor y = empty(winners.shape(), x.device(), x.dtype());
    dispatch_floating(x.dtype(), [&]<class T>(T) {
      if (is_along_rows()) {
        return for_each_row<widest<T>()>(
            x.device(), {y.count(), length},
            FindLargestOfRow<T>{x.data<T>(), y.mutable_data<T>(), winners.mutable_data<int32_t>(), length});
      }
      for_each(x.device(), {y.count() / inner, inner},
               FindLargest<T>{x.data<T>(), y.mutable_data<T>(), winners.mutable_data<int32_t>(), length, inner});
    });
    return y;
  }

  Tensor backward(const Tensor& dy) const {
    Tensor dx = empty(shape, dy.device(), dy.dtype());
    dispatch_floating(dy.dtype(), [&]<class T>(T) {
      if (is_along_rows()) {
        return for_each_row<widest<T>()>(
            dy.device(), {dy.count(), length},
            GiveToWinnerOfRow<T>{dy.data<T>(), winners.data<int32_t>(), dx.mutable_data<T>(), length});
      }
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
  reach.join = [](const Tensor& a, const Tensor& b) { return max(concat({a, b}, 2), {2}); };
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
