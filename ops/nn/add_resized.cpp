// The parts are first resized across, while they still have few rows. One pass then blends those rows into the result.
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/chain_rule.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

constexpr size_t kMostParts = kMostMapsInALaunch;

struct Taps {
  LinearTaps vertical, horizontal;
};

/// A row of the grid is a row of the result, with all its pixels' channels.
template <class T, int kParts>
struct BlendRows {
  LinearTaps vertical[kParts];
  const float* parts[kParts];
  const T* x;
  T* y;
  int64_t length;
  template <int W>
  DYSEG_HD void span(int64_t row, Range columns) const {
    const float* above[kParts];
    const float* below[kParts];
    float share[kParts];
    DYSEG_UNROLLED
    for (int k = 0; k < kParts; ++k) {
      const LinearTaps& taps = vertical[k];
      const Range sources = taps.sources(row % taps.out);
      above[k] = parts[k] + (row / taps.out * taps.in + sources.begin) * length;
      below[k] = above[k] + (sources.end - 1 - sources.begin) * length;
      share[k] = taps.weight(row % taps.out, sources.begin);
    }
    DYSEG_INDEPENDENT_ITERATIONS
    for (int64_t i = columns.begin; i < columns.end; i += W) {
      Packet<W> total = load<W>(x + row * length + i);
      DYSEG_UNROLLED
      for (int k = 0; k < kParts; ++k) {
        const Packet<W> upper = load<W>(above[k] + i);
        const Packet<W> lower = load<W>(below[k] + i);
        total =
            by_lane<W>([&](int lane) { return total[lane] + (lower[lane] + share[k] * (upper[lane] - lower[lane])); });
      }
      store(y + row * length + i, by_lane<W>([&](int lane) { return total[lane] < 0 ? 0 : total[lane]; }));
    }
  }
};

template <class Map>
std::vector<Map> maps_of(const std::vector<Taps>& taps, LinearTaps Taps::*axis) {
  std::vector<Map> maps;
  maps.reserve(taps.size());
  for (const Taps& each : taps) maps.emplace_back(each.*axis);
  return maps;
}

template <class T, int kParts>
void blend(const Tensors& in, const std::vector<Taps>& taps, const Tensor& y) {
  const Tensors widened = map_axes({in.begin() + 1, in.end()}, 3, maps_of<LinearTaps>(taps, &Taps::horizontal));
  BlendRows<T, kParts> kernel{{}, {}, in[0].data<T>(), y.mutable_data<T>(), y.shape().stride(2)};
  for (int k = 0; k < kParts; ++k) {
    kernel.vertical[k] = taps[k].vertical;
    kernel.parts[k] = widened[k].data();
  }
  for_each_span_of_packets<widest<T>()>(y.device(), {y.size(0) * y.size(2), kernel.length}, kernel);
}

/// `in` is x and then the parts.
Tensor blended(const Tensors& in, const std::vector<Taps>& taps) {
  Tensor y = empty_like(in[0]);
  dispatch_floating(y.dtype(), [&]<class T>(T) {
    (taps.size() == 1 ? blend<T, 1> : taps.size() == 2 ? blend<T, 2> : blend<T, kMostParts>)(in, taps, y);
  });
  return y;
}

Taps taps_between(Size2 from, Size2 to, bool corners) {
  return {LinearTaps::between(from.height, to.height, corners), LinearTaps::between(from.width, to.width, corners)};
}

Reach blend_reach(const OpCall& call) {
  const bool corners = call.attributes.flag("align_corners");
  const auto source = [=](size_t input, const Box& box) {
    return input == 0 ? box : resize_source(plane_of(call.inputs[input]), {box, plane_of(call.output)}, corners);
  };
  return {Reach::Kind::Local, source, [=](const Tensors& in, const Box& box) {
            std::vector<Taps> taps(in.size() - 1);
            for (size_t k = 0; k < taps.size(); ++k) {
              const auto [rows, columns] = taps_between(plane_of(call.inputs[k + 1]), plane_of(call.output), corners);
              const Box from = source(k + 1, box);
              taps[k] = {rows.part(from.top, from.height, box.top, box.height),
                         columns.part(from.left, from.width, box.left, box.width)};
            }
            return blended(in, taps);
          }};
}

void add_cases(OpCases& cases, const Shape& x) {
  OpCase each{{{x}}};
  for (const Size2 size : {Size2(3, 2), Size2(1, 1), Size2(2, 4)}) {
    each.inputs.push_back({with_plane(x, size)});
    each.attributes = {{"align_corners", size.height == 1}};
    cases.push_back(each);
  }
}

const DescribedOp kAddResized({
    .name = "add_resized_and_relu",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return add_resized_and_relu(in[0], {in.begin() + 1, in.end()}, a.flag("align_corners"));
        },
    .reach = blend_reach,
    .cases = [] { return on_maps(add_cases); },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          Array total = in[0];
          for (size_t k = 1; k < in.size(); ++k)
            total = exact::zip(total, exactly("resize_like", {in[k], in[0]}, a), std::plus());
          return exact::map(total, [](double v) { return std::max(v, 0.0); });
        },
});

}  // namespace

Tensor add_resized_and_relu(const Tensor& x, const std::vector<Tensor>& parts, bool align_corners) {
  if (PlainOps::active()) {
    Tensor total = x;
    for (const Tensor& part : parts) total = total + resize_like(part, x, align_corners);
    return relu(total);
  }
  Tensors inputs{x};
  inputs.insert(inputs.end(), parts.begin(), parts.end());
  const Op op(kAddResized, inputs, {{"align_corners", align_corners}});
  check_feature_map(x);
  DYSEG_CHECK(!parts.empty() && parts.size() <= kMostParts, "expected 1 to {} parts, got {}", kMostParts, parts.size());
  std::vector<Taps> taps;
  for (const Tensor& part : parts) {
    DYSEG_CHECK(part.rank() == 4 && with_plane(part.shape(), x.plane()) == x.shape() && part.dtype() == x.dtype(),
                "part {} and input {} differ in more than size", part.shape(), x.shape());
    taps.push_back(taps_between(part.plane(), x.plane(), align_corners));
  }
  const Tensor y = blended(inputs, taps);
  return op.record(y, [taps, y = save(y)](const Tensor& dy, Grads& grads) {
    using Back = Transposed<LinearTaps>;
    const Tensor gated = map_gradient(ReluGate{}, y.get(), dy);
    const Tensors shortened = map_axes(Tensors(taps.size(), gated), 2, maps_of<Back>(taps, &Taps::vertical));
    const Tensors gradients = map_axes(shortened, 3, maps_of<Back>(taps, &Taps::horizontal), dy.dtype());
    for (size_t k = 0; k < taps.size(); ++k) grads.add(k + 1, gradients[k]);
    grads.add(0, gated);
  });
}

}  // namespace dyseg
