#include <numeric>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/launch_rows.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>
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
  using JoinsRows = std::true_type;
  const T* x;
  int64_t channels;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t p) { return PacketTerms<1, W>{{load<W>(x + p * channels + c)}}; };
  }
};

/// Over the rows of `columns` stored elements. The launcher stays accurate over millions of them.
Tensor sum_of_rows(const Tensor& x, int64_t columns) {
  Tensor sums = empty({columns}, x.device());
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    sum_packets<widest<T>()>(x.device(), {x.count() / columns, columns}, ReadPixel<T>{x.data<T>(), columns},
                             StoreSums{sums.mutable_data(), columns});
  });
  return sums;
}

template <class T, bool Multiplies>
struct SumRun {
  const T *a, *b;
  float* out;
  int64_t length;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    const float total = sum_along(row, [&, first = row.index * length](int64_t c) {
      const Packet<W> values = load<W>(a + first + c);
      const Packet<W> factors = Multiplies ? load<W>(b + first + c) : Packet<W>{};
      return Multiplies ? by_lane<W>([&](int lane) { return values[lane] * factors[lane]; }) : values;
    });
    if (row.leads()) out[row.index] = total;
  }
};

Tensor summed_along(const Tensor& x, int axis) {
  if (x.shape().stride(axis) > 1) return map_axis(x, axis, Total{x.size(axis)});
  return sum_runs(x, {}, x.size(axis)).view(x.shape().with(axis, 1));
}

struct Spread {
  detail::Stretched<FloatsIn> dy;
  FloatsOut dx;
  template <int W>
  DYSEG_HD void at(int64_t i) const {
    dx.put(i, dy.at<W>(i));
  }
};

Tensor summed(const Tensor& x, const std::vector<int>& axes) {
  Shape target = x.shape();
  for (const int axis : axes) {
    check_axis(x, axis);
    target = target.with(axis, 1);
  }
  // The outermost stored axes go in one pass.
  Shape partly = x.shape();
  for (int stored = 0; stored < x.rank(); ++stored) {
    constexpr int kChannelsLast[] = {0, 2, 3, 1};
    const int axis = x.rank() == 4 ? kChannelsLast[stored] : stored;
    if (target[axis] != 1) break;
    partly = partly.with(axis, 1);
  }
  Tensor y = x;
  if (partly != x.shape()) y = sum_of_rows(x, partly.count()).view(partly);
  for (const int axis : axes) {
    if (y.size(axis) != 1) y = summed_along(y, axis);
  }
  return y.shape() != x.shape() ? y : is_bfloat16(x) ? cast(x, DType::Float32) : x.detach().clone();
}

float share_of(const Shape& total, const Shape& x) {
  return static_cast<float>(static_cast<double>(total.count()) / static_cast<double>(x.count()));
}

Tensor record_total(const Op& op, const Tensor& total, bool averages) {
  const Shape shape = op.inputs()[0].shape();
  const DType dtype = op.inputs()[0].dtype();
  const float share = averages ? share_of(total.shape(), shape) : 1;
  return op.record(averages ? total * share : total, [=](const Tensor& dy, Grads& grads) {
    const Tensor shared = averages ? dy * share : dy;
    Tensor dx = empty(shape, dy.device(), dtype);
    if (dx.device() == Device::cpu()) {
      detail::map_runs_on_host(shared, {}, dx, [](const float* from, const float* /*b*/, float* to, int64_t count) {
        std::copy_n(from, count, to);
      });
    } else {
      for_each_run<widest<BFloat16>()>(dx.device(), dx.count(), Spread{{shared, shape}, FloatsOut(dx)});
    }
    grads.add(0, std::move(dx));
  });
}

Tensor summed(const Tensor& x) { return sum_of_rows(x, 1).view({}); }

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
  const Op op(kSum, {x}, axes_attributes(axes));
  return record_total(op, summed(x.detach(), axes), false);
}

Tensor mean(const Tensor& x, const std::vector<int>& axes) {
  const Op op(kMean, {x}, axes_attributes(axes));
  return record_total(op, summed(x.detach(), axes), true);
}

Tensor sum(const Tensor& x) {
  const Op op(kSumAll, {x});
  return record_total(op, summed(x), false);
}

Tensor mean(const Tensor& x) {
  const Op op(kMeanAll, {x});
  return record_total(op, summed(x), true);
}

Tensor sum_pixels(const Tensor& x) { return sum_of_rows(x, x.size(1)); }

Tensor sum_runs(const Tensor& a, const Tensor& b, int64_t columns) {
  if (b.defined() && a.dtype() != b.dtype()) return sum_runs(cast(a, DType::Float32), cast(b, DType::Float32), columns);
  const Grid grid{a.count() / columns, columns};
  Tensor sums = empty({grid.rows}, a.device());
  dispatch_floating(a.dtype(), [&]<class T>(T) {
    if (b.defined())
      return for_each_row<widest<T>()>(a.device(), grid,
                                       SumRun<T, true>{a.data<T>(), b.data<T>(), sums.mutable_data(), columns});
    for_each_row<widest<T>()>(a.device(), grid, SumRun<T, false>{a.data<T>(), nullptr, sums.mutable_data(), columns});
  });
  return sums;
}

Tensor sum_over_ranks(const Tensor& x) {
  if (!GlobalBatch::active()) return x;
  const Op op("sum_over_ranks", {x});
  const Tensor total = x.detach().clone();
  backend(x.device()).sum_over_ranks(total.mutable_data(), total.count(), false);
  return op.record(total, [](const Tensor& dy, Grads& grads) { grads.add(0, dy); });
}

Tensor mean_over_ranks(const Tensor& x) {
  return GlobalBatch::active() ? sum_over_ranks(x) / static_cast<float>(rank_count()) : x;
}

}  // namespace dyseg
