// Slicing and padding along an axis. Each is the other's gradient.
#include <numeric>

#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/strided_copy.h>

namespace dyseg {
namespace {

/// `axis` is 2 or 3.
std::pair<int64_t, int64_t> span_of(const Box& box, int axis) {
  return axis == 2 ? std::pair(box.top, box.bottom()) : std::pair(box.left, box.right());
}

Box with_span(const Box& box, int axis, int64_t first, int64_t end) {
  return axis == 2 ? Box{first, box.left, end - first, box.width} : Box{box.top, first, box.height, end - first};
}

Reach slice_reach(const OpCall& call) {
  const int axis = call.attributes.axis();
  if (call.output.rank() < 4 || axis < 2) return Reach::of_pixel(call);
  const auto source = [axis, shift = call.attributes.integer("first")](size_t /*input*/, const Box& box) {
    const auto [first, end] = span_of(box, axis);
    return std::optional(with_span(box, axis, first + shift, end + shift));
  };
  return {Reach::Kind::Local, source, [](const Tensors& sources, const Box& /*box*/) { return sources[0]; }};
}

const DescribedOp kSlice({
    .name = "slice",
    .run = [](const Tensors& in,
              const Attributes& a) { return slice(in[0], a.axis(), a.integer("first"), a.integer("count")); },
    .reach = slice_reach,
    .onnx =
        [](const OpCall& /*call*/, OnnxWriter& out) {
          const std::string first = out.sizes("first");
          return out.node("Slice",
                          {out.inputs[0], first, out.node("Add", {first, out.sizes("count")}), out.sizes("axis")});
        },
    .cases =
        [] {
          return on_any_shape([](OpCases& cases, const Shape& x) {
            for (int axis = 0; axis < x.rank(); ++axis)
              cases.push_back({{{x}}, {{"axis", axis}, {"first", x[axis] / 4}, {"count", (x[axis] + 1) / 2}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          const Array& x = in[0];
          const int axis = a.axis();
          const int64_t first = a.integer("first");
          return exact::generate(x.shape.with(axis, a.integer("count")),
                                 [&](const Index& i) { return x.at(i, axis, first + i[x.slot(axis)]); });
        },
});

/// A box that is all padding reads the nearest pixel, and pads from there.
Reach pad_reach(const OpCall& call) {
  const int axis = call.attributes.axis();
  if (call.output.rank() < 4 || axis < 2) return Reach::of_pixel(call);
  const int64_t before = call.attributes.integer("before");
  const auto inside = [=, length = call.inputs[0][axis]](const Box& box) {
    const auto [first, end] = span_of(box, axis);
    const int64_t start = std::clamp<int64_t>(first - before, 0, length - 1);
    return with_span(box, axis, start, std::clamp(end - before, start + 1, length));
  };
  const auto made = [=](const Box& box) {
    const auto [first, end] = span_of(box, axis);
    const auto [start, stop] = span_of(inside(box), axis);
    return with_span(box, axis, std::min(first, start + before), std::max(end, stop + before));
  };
  const auto compute = [=, value = call.attributes.real("value")](const Tensors& sources, const Box& box) {
    const auto [first, end] = span_of(made(box), axis);
    const auto [start, stop] = span_of(inside(box), axis);
    return pad(sources[0], axis, start + before - first, end - stop - before, value);
  };
  return {Reach::Kind::Local, [=](size_t /*input*/, const Box& box) { return std::optional(inside(box)); }, compute,
          [=](const Box& box) { return made(box).corner(); }};
}

std::string pad_form(const OpCall& call, OnnxWriter& out) {
  Integers on_axis(call.output.rank());
  on_axis[call.attributes.axis()] = 1;
  const auto amounts = [&](const char* side) { return out.node("Mul", {out.integers(on_axis), out.sizes(side)}); };
  const std::string pads = out.node("Concat", {amounts("before"), amounts("after")}, {{"axis", 0L}});
  return out.node("Pad", {out.inputs[0], pads, out.number(call.attributes.number("value"))});
}

const DescribedOp kPad({
    .name = "pad",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return pad(in[0], a.axis(), a.integer("before"), a.integer("after"), a.real("value"));
        },
    .reach = pad_reach,
    .onnx = pad_form,
    .cases =
        [] {
          return on_any_shape([](OpCases& cases, const Shape& x) {
            for (int axis = 0; axis < x.rank(); ++axis)
              cases.push_back({{{x}}, {{"axis", axis}, {"before", axis}, {"after", 2}, {"value", -0.5}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          const Array& x = in[0];
          const int axis = a.axis();
          const int64_t before = a.integer("before");
          return exact::generate(x.shape.with(axis, before + x.shape[axis] + a.integer("after")), [&](const Index& i) {
            const int64_t position = i[x.slot(axis)] - before;
            return position >= 0 && position < x.shape[axis] ? x.at(i, axis, position) : a.number("value");
          });
        },
});

}  // namespace

Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count) {
  const Op op(kSlice, {x}, {{"axis", axis}, {"first", first}, {"count", count}});
  check_axis(x, axis);
  DYSEG_CHECK(first >= 0 && count > 0 && first + count <= x.size(axis), "axis {} of input {} has no {} from {} on",
              axis, x.shape(), count, first);
  const Tensor y = empty(x.shape().with(axis, count), x.device(), x.dtype());
  copy_block(y.shape(), Strided::within(x, axis, first), Strided::within(y));
  return op.record(y, [axis, first, after = x.size(axis) - first - count](const Tensor& dy, Grads& grads) {
    grads.add(0, pad(dy, axis, first, after));
  });
}

std::vector<Tensor> split(const Tensor& x, int axis, const std::vector<int64_t>& counts) {
  check_axis(x, axis);
  const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  DYSEG_CHECK(total == x.size(axis), "split: the counts add up to {}, but axis {} of {} has {}", total, axis, x.shape(),
              x.size(axis));
  Tensors parts;
  int64_t first = 0;
  for (const int64_t count : counts) parts.push_back(slice(x, axis, std::exchange(first, first + count), count));
  return parts;
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, float value) {
  const Op op(kPad, {x}, {{"axis", axis}, {"before", before}, {"after", after}, {"value", value}});
  check_axis(x, axis);
  DYSEG_CHECK(before >= 0 && after >= 0, "the padding must not be negative, got {} and {}", before, after);
  const Tensor y = full(x.shape().with(axis, before + x.size(axis) + after), value, x.device(), x.dtype());
  copy_block(x.shape(), Strided::within(x), Strided::within(y, axis, before));
  return op.record(y, [axis, before, count = x.size(axis)](const Tensor& dy, Grads& grads) {
    grads.add(0, slice(dy, axis, before, count));
  });
}

}  // namespace dyseg
