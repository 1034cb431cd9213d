// Each pixel of the result blends four cells of the input. A small kernel tables those with their weights. Backward
// sorts that table by cell, so that each cell collects from its own run, which needs no atomics.
#include <cmath>
#include <numeric>

#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/backend/order.h>
#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

constexpr int64_t kTaps = 4, kLargestPlane = 1 << 24;  // The cells are sorted as floats.

/// The weights of the result, or of its slope by one channel of the flow.
enum class Blend { Value, ByRight, ByDown };

/// Along one axis: the two cells that a pixel reads, and their weights.
struct Pair {
  DYSEG_HD Pair(int64_t j, float flow, int64_t in, int64_t out, bool is_slope) {
    const float gain = static_cast<float>(in - 1) / static_cast<float>(2 * out);
    const int64_t steps = out > 1 ? out - 1 : 1;
    const int64_t whole = j * (in - 1) / steps;  // Apart from the rest, which then keeps its precision.
    const float rest = static_cast<float>(j * (in - 1) % steps) / static_cast<float>(steps) + flow * gain;
    const float below = floorf(rest);
    const int64_t first = fabsf(below) < kLargestPlane ? whole + static_cast<int64_t>(below) : -2;
    for (int tap = 0; tap < 2; ++tap) {
      cell[tap] = from_zero_to(first + tap, in - 1);
      const float share = is_slope ? (tap == 0 ? -gain : gain) : tap == 0 ? 1 - (rest - below) : rest - below;
      weight[tap] = share * (cell[tap] == first + tap ? 1.0F : 0.0F);
    }
  }

  int64_t cell[2] = {};
  float weight[2] = {};
};

struct FindTaps {
  const float* flow;
  float *cells, *weights;
  Size2 in, out;
  Blend blend;
  DYSEG_HD void operator()(int64_t p) const {
    const Pair down(p / out.width % out.height, flow[2 * p + 1], in.height, out.height, blend == Blend::ByDown);
    const Pair across(p % out.width, flow[2 * p], in.width, out.width, blend == Blend::ByRight);
    for (int k = 0; k < kTaps; ++k) {
      const int64_t cell = down.cell[k / 2] * in.width + across.cell[k % 2];
      cells[kTaps * p + k] = static_cast<float>(cell);
      weights[kTaps * p + k] = down.weight[k / 2] * across.weight[k % 2];
    }
  }
};

/// Both are [N, 4 H W].
struct TapTable {
  TapTable(const Tensor& flow, Size2 in, Blend blend)
      : cells(empty({flow.size(0), kTaps * flow.plane().area()}, flow.device())), weights(empty_like(cells)) {
    for_each(flow.device(), cells.count() / kTaps,
             FindTaps{flow.data(), cells.mutable_data(), weights.mutable_data(), in, flow.plane(), blend});
  }

  Tensor cells, weights;
};

template <int W, class T>
DYSEG_HD Packet<W> plus_share(const Packet<W>& total, const T* values, float weight) {
  const Packet<W> more = load<W>(values);
  return by_lane<W>([&](int lane) { return total[lane] + weight * more[lane]; });
}

template <class T>
struct Sample {
  const T* x;
  const float *cells, *weights;
  T* y;
  int64_t channels, in_area, out_area;
  template <int W>
  DYSEG_HD void span(int64_t p, Range columns) const {
    const T* from[kTaps];
    float weight[kTaps];
    for (int k = 0; k < kTaps; ++k) {
      from[k] = x + (p / out_area * in_area + static_cast<int64_t>(cells[kTaps * p + k])) * channels;
      weight[k] = weights[kTaps * p + k];
    }
    for (int64_t c = columns.begin; c < columns.end; c += W) {
      Packet<W> total = by_lane<W>([](int /*lane*/) { return 0.0F; });
      for (int k = 0; k < kTaps; ++k) total = plus_share<W>(total, from[k] + c, weight[k]);
      store(y + p * channels + c, total);
    }
  }
};

Tensor sampled(const Tensor& x, const Tensor& flow, Blend blend) {
  const TapTable taps(flow, x.plane(), blend);
  Tensor y = empty(with_plane(x.shape(), flow.plane()), x.device(), x.dtype());
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    for_each_span_of_packets<widest<T>()>(
        x.device(), pixels_and_channels(y),
        Sample<T>{x.data<T>(), taps.cells.data(), taps.weights.data(), y.mutable_data<T>(), x.size(1), x.plane().area(),
                  y.plane().area()});
  });
  return y;
}

/// Where each cell's run starts among its image's sorted taps, and after the last cell, where they end.
struct FindRuns {
  const float* sorted;
  int32_t* starts;
  int64_t cells, taps;
  DYSEG_HD void operator()(int64_t image, int64_t cell) const {
    const auto is_reached = [&](int64_t j) { return sorted[image * taps + j] >= static_cast<float>(cell); };
    starts[image * (cells + 1) + cell] = static_cast<int32_t>(first_where(taps, is_reached));
  }
};

template <class T>
struct Collect {
  const T* dy;
  const int32_t *starts, *origins;
  const float* weights;
  T* dx;
  int64_t channels, cells, taps;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t p) {
      const int64_t image = p / cells;
      Packet<W> total = by_lane<W>([](int /*lane*/) { return 0.0F; });
      for (int64_t j = starts[p + image]; j < starts[p + image + 1]; ++j) {
        const int64_t tap = image * taps + origins[image * taps + j];
        total = plus_share<W>(total, dy + tap / kTaps * channels + c, weights[tap]);
      }
      store(dx + p * channels + c, total);
    };
  }
};

Tensor input_gradient(const Tensor& dy, const Tensor& flow, Size2 in) {
  constexpr int kWidestOnHost = 16;
  const TapTable taps(flow, in, Blend::Value);
  const SortedRows order = sort_rows(taps.cells);
  const int64_t count = taps.cells.size(1);
  const Tensor starts = empty({dy.size(0), in.area() + 1}, dy.device(), DType::Int32);
  for_each(dy.device(), {dy.size(0), in.area() + 1},
           FindRuns{order.values.data(), starts.mutable_data<int32_t>(), in.area(), count});
  Tensor dx = empty(with_plane(dy.shape(), in), dy.device(), dy.dtype());
  dispatch_floating(dy.dtype(), [&]<class T>(T) {
    for_each_packet<widest<T>(), kWidestOnHost>(
        dy.device(), pixels_and_channels(dx),
        Collect<T>{dy.data<T>(), starts.data<int32_t>(), order.origins.data<int32_t>(), taps.weights.data(),
                   dx.mutable_data<T>(), dy.size(1), in.area(), count});
  });
  return dx;
}

/// Opset 13 has no GridSample, so this gathers from the input with its channels last.
std::string warp_form(const OpCall& call, OnnxWriter& out) {
  const auto channels_last = [&](const std::string& x) {
    return out.node("Transpose", {x}, {{"perm", Integers{0, 2, 3, 1}}});
  };
  const auto as = [&](int64_t type, const std::string& x) { return out.node("Cast", {x}, {{"to", type}}); };
  const std::string flow = channels_last(out.inputs[1]);
  const std::string one = out.number(1);
  struct Tap {
    std::string cell, weight;
  };
  const auto taps_along = [&](int64_t axis) {
    const std::string extent = out.extents(out.inputs[1], {axis});
    const std::string count = as(OnnxWriter::kFloat, extent);
    const std::string last = out.node("Sub", {as(OnnxWriter::kFloat, out.extents(out.inputs[0], {axis})), one});
    Integers fixed(call.output[static_cast<int>(axis)]);
    std::iota(fixed.begin(), fixed.end(), 0);
    const std::string pixels =
        out.has_fixed_size ? out.integers(fixed) : range_form(out, out.node("Squeeze", {extent}));
    const std::string steps = out.node(
        "Reshape", {as(OnnxWriter::kFloat, pixels), out.integers(axis == 2 ? Integers{-1, 1, 1} : Integers{-1, 1})});
    const std::string moved = out.node("Gather", {flow, out.integers({3 - axis})}, {{"axis", int64_t{3}}});
    const std::string even = out.node("Div", {steps, out.node("Max", {out.node("Sub", {count, one}), one})});
    const std::string position =
        out.node("Mul", {out.node("Add", {even, out.node("Div", {moved, out.node("Add", {count, count})})}), last});
    const std::string below = out.node("Floor", {position});
    const auto tap_at = [&](const std::string& cell) {
      const std::string inside = out.node("Min", {out.node("Relu", {cell}), last});
      const std::string distance = out.node("Add", {out.node("Abs", {out.node("Sub", {position, cell})}),
                                                    out.node("Abs", {out.node("Sub", {inside, cell})})});
      return Tap{as(OnnxWriter::kInt64, inside), out.node("Relu", {out.node("Sub", {one, distance})})};
    };
    return std::array{tap_at(below), tap_at(out.node("Add", {below, one}))};
  };
  const std::string x = channels_last(out.inputs[0]);
  const auto columns = taps_along(3);
  std::string total;
  for (const Tap& row : taps_along(2)) {
    for (const Tap& column : columns) {
      const std::string cells = out.node("Concat", {row.cell, column.cell}, {{"axis", int64_t{3}}});
      const std::string term = out.node("Mul", {out.node("GatherND", {x, cells}, {{"batch_dims", int64_t{1}}}),
                                                out.node("Mul", {row.weight, column.weight})});
      total = total.empty() ? term : out.node("Add", {total, term});
    }
  }
  return out.node("Transpose", {total}, {{"perm", Integers{0, 3, 1, 2}}});
}

Array exact_warp(const Arrays& in, const Attributes& /*a*/) {
  const Array& x = in[0];
  const Shape to = with_plane(x.shape, plane_of(in[1].shape));
  return exact::generate(to, [&](const Index& i) {
    const auto nearness = [&](int axis, int64_t cell) {
      const double moved =
          in[1].at(i, 1, 3 - axis) * static_cast<double>(x.shape[axis] - 1) / static_cast<double>(2 * to[axis]);
      const double position = exact_position(i[axis], x.shape[axis], to[axis], true) + moved;
      return std::max(1 - std::abs(position - static_cast<double>(cell)), 0.0);
    };
    double total = 0;
    exact::visit({x.shape[2], x.shape[3]}, [&](const Index& p) {
      total += nearness(2, p[2]) * nearness(3, p[3]) * x.at({i[0], i[1], p[2], p[3]});
    });
    return total;
  });
}

const DescribedOp kWarp({
    .name = "warp",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return warp(in[0], in[1]); },
    .reach = Reach::global,
    .onnx = warp_form,
    .cases =
        [] {
          return OpCases{{{{{2, 3, 3, 4}}, {{2, 2, 5, 7}, Drawn::Weight, 4}}},
                         {{{{2, 16, 4, 3}}, {{2, 2, 4, 3}, Drawn::Weight, 2}}},
                         {{{{1, 8, 1, 3}}, {{1, 2, 2, 1}, Drawn::Weight}}}};
        },
    .reference = exact_warp,
});

}  // namespace

Tensor warp(const Tensor& x, const Tensor& flow) {
  if (is_bfloat16(flow)) return warp(x, to_float32(flow));
  const Op op(kWarp, {x, flow});
  check_feature_map(x);
  check_feature_map(flow);
  DYSEG_CHECK(flow.size(0) == x.size(0) && flow.size(1) == 2, "input {} needs a flow [{}, 2, H, W], got {}", x.shape(),
              x.size(0), flow.shape());
  DYSEG_CHECK(std::max(x.plane().area(), flow.plane().area()) <= kLargestPlane, "{} or {} has more than {} pixels",
              x.shape(), flow.shape(), kLargestPlane);
  return op.record(sampled(x, flow, Blend::Value), [in = x.plane(), x = save_if(flow.requires_grad(), x),
                                                    flow = save(flow)](const Tensor& dy, Grads& grads) {
    const auto by = [&](Blend blend) { return sum(dy * sampled(x.get(), flow.get(), blend), {1}); };
    if (grads.needs(1)) grads.add(1, concat({by(Blend::ByRight), by(Blend::ByDown)}));
    if (grads.needs(0)) grads.add(0, input_gradient(dy, flow.get(), in));
  });
}

}  // namespace dyseg
