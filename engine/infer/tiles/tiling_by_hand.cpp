#include <dyseg/engine/infer/tiles/tiling_by_hand.h>

namespace dyseg {
namespace {

int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

/// A tile's zero padding spoils only cells within the halo, and at the image's edge it is the true padding.
Reach reach_of(const LocalStep& step, Size2 from, Size2 to) {
  const auto cells = [=](const Box& box) { return box.grown(divide_up(step.reach, step.stride)) & Box::of(to); };
  return {
      Reach::Kind::Local,
      [=](size_t /*input*/, const Box& box) { return std::optional(cells(box).scaled(step.stride) & Box::of(from)); },
      [=](const Tensors& sources, const Box& /*box*/) { return step.run(sources[0]); },
      [=](const Box& box) { return cells(box).corner(); }};
}

Reach head_reach(const Tiling& tiling, Size2 plane) {
  const auto held = [=, margin = tiling.head_reach](const Box& box) { return box.grown(margin) & Box::of(plane); };
  return {Reach::Kind::Local,
          [=](size_t input, const Box& box) { return input == 0 ? std::optional(held(box)) : std::nullopt; },
          [=, head = tiling.head](const Tensors& sources, const Box& box) {
            return to_float32(head(to_float32(sources[0]), {held(box), plane}, {sources.begin() + 1, sources.end()}));
          },
          [=](const Box& box) { return held(box).corner(); }};
}

}  // namespace

bool trace_by_hand(const TracedPass& pass, Trace& trace, std::vector<Reach>& reaches) {
  const std::optional<Tiling> tiling = pass.network.tiling();
  const std::optional<Tiling> on_shapes = pass.twin.tiling();
  if (!tiling || !on_shapes) return false;
  trace = {.shapes = {pass.trace.shapes[Trace::kInput]}, .dtypes = {DType::Float32}, .constants = {}, .steps = {}};
  reaches.clear();
  const auto add = [&](const std::vector<int>& inputs, const Tensor& output) -> const OpCall& {
    trace.output = static_cast<int>(trace.shapes.size());
    trace.steps.push_back(
        {{nullptr, {trace.shapes[inputs[0]]}, output.shape(), {}}, {"tiling()", ""}, inputs, trace.output});
    trace.shapes.push_back(output.shape());
    trace.dtypes.push_back(DType::Float32);
    return trace.steps.back().call;
  };

  const NoGrad no_grad;
  Tensor x = empty(trace.shapes[Trace::kInput], Device::meta());
  for (size_t i = 0; i < tiling->trunk.size(); ++i) {
    const Size2 from = x.plane();
    x = on_shapes->trunk[i].run(x);
    add({trace.output}, x);
    reaches.push_back(reach_of(tiling->trunk[i], from, x.plane()));
  }
  std::vector<int> head_inputs{trace.output};
  Tensors averages;
  for (const int64_t bins : tiling->bins) {
    const OpCall& call = add({head_inputs[0]}, averages.emplace_back(adaptive_avg_pool2d(x, bins)));
    reaches.push_back(described_op("adaptive_avg_pool2d").reach(call));
    head_inputs.push_back(trace.output);
  }
  add(head_inputs, on_shapes->head(x, Part::all_of(x.plane()), averages));
  reaches.push_back(head_reach(*tiling, x.plane()));
  return true;
}

}  // namespace dyseg
