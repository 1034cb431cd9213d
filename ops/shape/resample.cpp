// Nearest and bicubic resizing.
#include <cmath>

#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// Keys's cubic, with a = -0.75.
DYSEG_HD float cubic(float distance) {
  const float d = fabsf(distance);
  return d <= 1 ? (1.25F * d - 2.25F) * d * d + 1 : -0.75F * (((d - 5) * d + 8) * d - 4);
}

/// A map from the `in` positions from `in_first` on to the `out` from `out_first` on, of the axes of `whole`.
struct Taps {
  DYSEG_HD int64_t position(int64_t j) const { return whole.step * (j + out_first) + whole.offset; }
  /// Rounded down; it is at least -1.
  DYSEG_HD int64_t cell(int64_t j) const { return (position(j) + whole.unit) / whole.unit - 1; }
  DYSEG_HD int64_t own(int64_t k) const { return from_zero_to(k, whole.in - 1) - in_first; }

  DYSEG_HD Range sources(int64_t j) const {
    return is_cubic ? Range{own(cell(j) - 1), own(cell(j) + 2) + 1} : Range{own(cell(j)), own(cell(j)) + 1};
  }
  DYSEG_HD Range readers(int64_t k) const {
    return {first_where(out, [&](int64_t j) { return sources(j).end > k; }),
            first_where(out, [&](int64_t j) { return sources(j).begin > k; })};
  }
  DYSEG_HD float weight(int64_t j, int64_t k) const {
    if (!is_cubic) return 1;
    float total = 0;  // Taps beyond the edge read the last pixel.
    for (int64_t tap = cell(j) - 1; tap <= cell(j) + 2; ++tap) {
      if (own(tap) == k)
        total += cubic(static_cast<float>(position(j) - tap * whole.unit) / static_cast<float>(whole.unit));
    }
    return total;
  }

  /// The map that gives these positions, from just those that they read.
  Taps part(int64_t first, int64_t end) const {
    const int64_t start = sources(first).begin;
    return {whole, is_cubic, sources(end - 1).end - start, end - first, start, first};
  }

  LinearTaps whole;
  bool is_cubic;
  int64_t in = whole.in, out = whole.out, in_first = 0, out_first = 0;
};

Taps nearest_taps(int64_t in, int64_t out, bool /*align_corners*/) { return {{in, out, in, 0, out}, false}; }
Taps cubic_taps(int64_t in, int64_t out, bool align_corners) {
  return {LinearTaps::between(in, out, align_corners), true};
}
using MakeTaps = Taps (*)(int64_t, int64_t, bool);

Reach reach_of(const OpCall& call, MakeTaps make) {
  const bool corners = call.attributes.flag("align_corners");
  const auto parts = [down = make(call.inputs[0][2], call.output[2], corners),
                      across = make(call.inputs[0][3], call.output[3], corners)](const Box& box) {
    return std::pair(down.part(box.top, box.bottom()), across.part(box.left, box.right()));
  };
  const auto source = [=](size_t /*input*/, const Box& box) {
    const auto [down, across] = parts(box);
    return std::optional(Box{down.in_first, across.in_first, down.in, across.in});
  };
  return {Reach::Kind::Local, source, [=](const Tensors& sources, const Box& box) {
            return map_plane(sources[0], parts(box).first, parts(box).second);
          }};
}

std::string fixed_nearest_form(const OpCall& call, OnnxWriter& out) {
  const Shape& from = call.inputs[0];
  const Shape& to = call.output;
  if (to[2] % from[2] == 0 && to[3] % from[3] == 0) {
    return out.node("Resize", {out.inputs[0], "", "", out.integers({to.begin(), to.end()})},
                    {{"mode", std::string("nearest")},
                     {"coordinate_transformation_mode", std::string("asymmetric")},
                     {"nearest_mode", std::string("floor")}});
  }
  std::string x = out.inputs[0];
  for (const int axis : {2, 3}) {
    Integers sources(to[axis]);
    for (int64_t i = 0; i < to[axis]; ++i) sources[i] = i * from[axis] / to[axis];
    x = out.node("Gather", {x, out.integers(sources)}, {{"axis", int64_t{axis}}});
  }
  return x;
}

/// In integers: ONNX's Resize computes positions in floats, and so may take the pixel before.
std::string nearest_form(const OpCall& call, OnnxWriter& out) {
  if (out.has_fixed_size) return fixed_nearest_form(call, out);
  std::string x = out.inputs[0];
  for (const int64_t axis : {2, 3}) {
    const std::string count = out.node("Squeeze", {out.sizes(axis == 2 ? "height" : "width")});
    const std::string scaled = out.node("Mul", {range_form(out, count), out.extents(x, {axis})});
    x = out.node("Gather", {x, out.node("Div", {scaled, count})}, {{"axis", axis}});
  }
  return x;
}

Array exact_nearest(const Arrays& in, const Attributes& a) {
  const Shape& from = in[0].shape;
  const Shape to = with_plane(from, resized_plane(a));
  return exact::generate(to, [&](const Index& i) {
    return in[0].at({i[0], i[1], i[2] * from[2] / to[2], i[3] * from[3] / to[3]});
  });
}

Array exact_bicubic(const Arrays& in, const Attributes& a) {
  const Shape to = with_plane(in[0].shape, resized_plane(a));
  const bool corners = a.flag("align_corners");
  Array y = in[0];
  for (const int axis : {2, 3}) {
    const int64_t length = y.shape[axis];
    y = exact::generate(y.shape.with(axis, to[axis]), [&](const Index& i) {
      const double position = exact_position(i[axis], length, to[axis], corners);
      const auto below = static_cast<int64_t>(std::floor(position));
      double total = 0;
      for (int64_t k = below - 1; k <= below + 2; ++k) {
        const double d = std::abs(position - static_cast<double>(k));
        const double weight =
            d <= 1 ? 1.25 * d * d * d - 2.25 * d * d + 1 : -0.75 * d * d * d + 3.75 * d * d - 6 * d + 3;
        total += weight * y.at(i, axis, std::clamp<int64_t>(k, 0, length - 1));
      }
      return total;
    });
  }
  return y;
}

const DescribedOp kNearest({
    .name = "resize_nearest",
    .run = [](const Tensors& in, const Attributes& a) { return resize_nearest(in[0], resized_plane(a)); },
    .reach = [](const OpCall& call) { return reach_of(call, nearest_taps); },
    .onnx = nearest_form,
    .cases = resize_cases,
    .reference = exact_nearest,
});

const DescribedOp kBicubic({
    .name = "resize_bicubic",
    .run = [](const Tensors& in,
              const Attributes& a) { return resize_bicubic(in[0], resized_plane(a), a.flag("align_corners")); },
    .reach = [](const OpCall& call) { return reach_of(call, cubic_taps); },
    .onnx = [](const OpCall& call, OnnxWriter& out) { return resize_form("cubic", call, out); },
    .cases = resize_cases,
    .reference = exact_bicubic,
});

Tensor resample(const OpDescription& description, MakeTaps make, const Tensor& x, Size2 size, bool align_corners) {
  const Op op(description, {x}, resize_attributes(size, align_corners));
  check_resize(x, size);
  return record_plane_map(op, x, make(x.size(2), size.height, align_corners),
                          make(x.size(3), size.width, align_corners));
}

}  // namespace

Tensor resize_nearest(const Tensor& x, Size2 size) { return resample(kNearest, nearest_taps, x, size, false); }

Tensor resize_bicubic(const Tensor& x, Size2 size, bool align_corners) {
  return resample(kBicubic, cubic_taps, x, size, align_corners);
}

}  // namespace dyseg
