#include <numeric>

#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

struct Total {
  int64_t in, out = 1;
  DYSEG_HD Range sources(int64_t /*j*/) const { return {0, in}; }
  DYSEG_HD static float weight(int64_t /*j*/, int64_t /*k*/) { return 1; }
};

template <class T>
struct ReadPixel {
  const T* x;
  int64_t channels;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t p) { return PacketTerms<1, W>{{load<W>(x + p * channels + c)}}; };
  }
};

/// Of neighbouring elements, in lanes that vectorise.
struct SumRun {
  const float* x;
  float* out;
  int64_t length;
  DYSEG_HD void operator()(int64_t row) const {
    constexpr int kLanes = 8;
    const float* run = x + row * length;
    float lanes[kLanes] = {};
    int64_t k = 0;
    for (; k + kLanes <= length; k += kLanes) {
      DYSEG_ALONG_RUN
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += run[k + lane];
    }
    float total = 0;
    for (const float lane : lanes) total += lane;
    for (; k < length; ++k) total += run[k];
    out[row] = total;
  }
};

Tensor summed_along(const Tensor& x, int axis) {
  if (x.shape().stride(axis) > 1) return map_axis(x, axis, Total{x.size(axis)});
  Tensor y = empty(x.shape().with(axis, 1), x.device());
  for_each(x.device(), y.count(), SumRun{x.data(), y.mutable_data(), x.size(axis)});
  return y;
}

struct Spread {
  Broadcast<float> dy;
  float* dx;
  DYSEG_HD void operator()(int64_t row, int64_t column) const { dx[row * dy.extents[3] + column] = dy(row, column); }
};

Tensor summed(const Tensor& x, const std::vector<int>& axes) {
  Shape target = x.shape();
  for (const int axis : axes) {
    check_axis(x, axis);
    target = target.with(axis, 1);
  }
  // The outermost stored axes go in one pass, by the launcher that stays accurate over millions of rows.
  Shape partly = x.shape();
  for (int stored = 0; stored < x.rank(); ++stored) {
    constexpr int kChannelsLast[] = {0, 2, 3, 1};
    const int axis = x.rank() == 4 ? kChannelsLast[stored] : stored;
    if (target[axis] != 1) break;
    partly = partly.with(axis, 1);
  }
  Tensor y = x;
  if (partly != x.shape()) {
    const int64_t columns = partly.count();
    y = sum_rows(x.device(), {x.count() / columns, columns}, detail::ReadElement{x.data(), columns}).view(partly);
  }
  for (const int axis : axes) {
    if (y.size(axis) != 1) y = summed_along(y, axis);
  }
  return y.raw() == x.raw() ? x.clone() : y;
}

float share_of(const Shape& total, const Shape& x) {
  return static_cast<float>(static_cast<double>(total.count()) / static_cast<double>(x.count()));
}

Tensor record_total(const Op& op, const Tensor& total, bool averages) {
  const Shape shape = op.inputs()[0].shape();
  const float share = averages ? share_of(total.shape(), shape) : 1;
  return op.record(averages ? total * share : total, [=](const Tensor& dy, Grads& grads) {
    const Tensor shared = averages ? dy * share : dy;
    Tensor dx = empty(shape, dy.device());
    for_each(dy.device(), broadcast_grid(shape), Spread{{shared, shape}, dx.mutable_data()});
    grads.add(0, std::move(dx));
  });
}

Tensor summed(const Tensor& x) {
  return sum_rows(x.device(), {x.count(), 1}, detail::ReadElement{x.data(), 1}).view({});
}

/// A box's mean counts by its share of the plane.
Reach mean_reach(const OpCall& call) {
  Reach reach = reduction_reach(call);
  if (reach.kind != Reach::Kind::Pooled) return reach;
  reach.compute = [own = reach.compute, whole = plane_of(call.inputs[0])](const Tensors& sources, const Box& box) {
    return own(sources, box) * share_of({box.size().area()}, {whole.area()});
  };
  return reach;
}

Array exact_sum(const Arrays& in, const Attributes& a) {
  return exact_reduction(in[0], axes_of(a), 0, [](double total, double v) { return total + v; });
}

Array exact_sum_all(const Arrays& in, const Attributes& /*a*/) {
  return exact::scalar(std::accumulate(in[0].values.begin(), in[0].values.end(), 0.0));
}

Array exact_mean(const Array& totals, const Array& x) {
  const double share = static_cast<double>(totals.shape.count()) / static_cast<double>(x.shape.count());
  return exact::map(totals, [&](double total) { return total * share; });
}

OpCases whole_tensors() {
  return on_any_shape([](OpCases& cases, const Shape& x) { cases.push_back({{{x, Drawn::Positive}}}); });
}

const DescribedOp kSum({
    .name = "sum",
    .run = [](const Tensors& in, const Attributes& a) { return sum(in[0], axes_of(a)); },
    .reach = reduction_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          const Integers axes = call.attributes.list("axis");
          return axes.empty() ? out.inputs[0] : out.node("ReduceSum", {out.inputs[0], out.integers(axes)});
        },
    .cases = reduction_cases,
    .reference = exact_sum,
});

const DescribedOp kMean({
    .name = "mean",
    .run = [](const Tensors& in, const Attributes& a) { return mean(in[0], axes_of(a)); },
    .reach = mean_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          const Integers axes = call.attributes.list("axis");
          return axes.empty() ? out.inputs[0] : out.node("ReduceMean", out.inputs, {{"axes", axes}});
        },
    .cases = reduction_cases,
    .reference = [](const Arrays& in, const Attributes& a) { return exact_mean(exact_sum(in, a), in[0]); },
});

const DescribedOp kSumAll({
    .name = "sum_all",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return sum(in[0]); },
    .reach = reduction_reach,
    .onnx =
        [](const OpCall& /*call*/, OnnxWriter& out) {
          return out.node("ReduceSum", out.inputs, {{"keepdims", 0L}});
        },
    .cases = whole_tensors,
    .reference = exact_sum_all,
});

const DescribedOp kMeanAll({
    .name = "mean_all",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return mean(in[0]); },
    .reach = mean_reach,
    .onnx =
        [](const OpCall& /*call*/, OnnxWriter& out) {
          return out.node("ReduceMean", out.inputs, {{"keepdims", 0L}});
        },
    .cases = whole_tensors,
    .reference = [](const Arrays& in, const Attributes& a) { return exact_mean(exact_sum_all(in, a), in[0]); },
});

}  // namespace

Tensor sum(const Tensor& x, const std::vector<int>& axes) {
  const Op op(kSum, {to_float32(x)}, axes_attributes(axes));
  return record_total(op, summed(op.inputs()[0].detach(), axes), false);
}

Tensor mean(const Tensor& x, const std::vector<int>& axes) {
  const Op op(kMean, {to_float32(x)}, axes_attributes(axes));
  return record_total(op, summed(op.inputs()[0].detach(), axes), true);
}

Tensor sum(const Tensor& x) {
  const Op op(kSumAll, {to_float32(x)});
  return record_total(op, summed(op.inputs()[0]), false);
}

Tensor mean(const Tensor& x) {
  const Op op(kMeanAll, {to_float32(x)});
  return record_total(op, summed(op.inputs()[0]), true);
}

Tensor sum_pixels(const Tensor& x) {
  Tensor sums = empty({x.size(1)}, x.device());
  dispatch_real(x.dtype(), [&]<class T>(T) {
    sum_packets<widest<T>()>(x.device(), pixels_and_channels(x), ReadPixel<T>{x.data<T>(), x.size(1)},
                             StoreSums{sums.mutable_data(), x.size(1)});
  });
  return sums;
}

}  // namespace dyseg
