#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/strided_copy.h>

namespace dyseg {
namespace {

/// Where the pixel rows of a window lie in the whole tensor.
struct Window {
  Window(const Shape& whole, Size2 corner, Size2 size)
      : height(size.height),
        length(size.width * whole[1]),
        image_pitch(whole.stride(0)),
        row_pitch(whole.stride(2)),
        first(corner.height * row_pitch + corner.width * whole[1]),
        grid{whole[0] * height, length} {
    DYSEG_CHECK(corner.height >= 0 && corner.width >= 0 && size.height > 0 && size.width > 0 &&
                    corner.height + size.height <= whole[2] && corner.width + size.width <= whole[3],
                "a window of {} x {} at row {}, column {} does not lie inside {}", size.height, size.width,
                corner.height, corner.width, whole);
  }
  DYSEG_HD int64_t start(int64_t row) const { return first + row / height * image_pitch + row % height * row_pitch; }

  int64_t height, length, image_pitch, row_pitch, first;
  Grid grid;
};

struct AddBack {
  Window window;
  float* whole;
  const float* patch;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    whole[window.start(row) + i] += patch[row * window.length + i];
  }
};

Box window_of(const Attributes& a) {
  return {a.integer("top"), a.integer("left"), a.integer("height"), a.integer("width")};
}

Reach crop_reach(const OpCall& call) {
  const auto source = [window = window_of(call.attributes)](size_t /*input*/, const Box& box) {
    return std::optional(Box{window.top + box.top, window.left + box.left, box.height, box.width});
  };
  return {Reach::Kind::Local, source, [](const Tensors& sources, const Box& /*box*/) { return sources[0]; }};
}

std::string crop_form(const OpCall& /*call*/, OnnxWriter& out) {
  const std::string starts = out.node("Concat", {out.sizes("top"), out.sizes("left")}, {{"axis", 0L}});
  const std::string counts = out.node("Concat", {out.sizes("height"), out.sizes("width")}, {{"axis", 0L}});
  return out.node("Slice", {out.inputs[0], starts, out.node("Add", {starts, counts}), out.integers({2, 3})});
}

const DescribedOp kCrop({
    .name = "crop",
    .run = [](const Tensors& in,
              const Attributes& a) { return crop(in[0], window_of(a).corner(), window_of(a).size()); },
    .reach = crop_reach,
    .onnx = crop_form,
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            cases.push_back({{{x}}, {{"top", 1}, {"left", 2}, {"height", 2}, {"width", 1}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          const Box window = window_of(a);
          return exact::generate(with_plane(in[0].shape, window.size()), [&](const Index& i) {
            return in[0].at({i[0], i[1], i[2] + window.top, i[3] + window.left});
          });
        },
});

}  // namespace

Tensor crop(const Tensor& x, Size2 corner, Size2 size) {
  const Op op(kCrop, {x},
              {{"top", corner.height}, {"left", corner.width}, {"height", size.height}, {"width", size.width}});
  check_feature_map(x);
  const auto window_in = [first = Window(x.shape(), corner, size).first](const Tensor& whole) {
    return Strided{whole, first, Strided::within(whole).strides};
  };
  const Tensor y = empty(with_plane(x.shape(), size), x.device(), x.dtype());
  copy_block(y.shape(), window_in(x), Strided::within(y));
  return op.record(y, [shape = x.shape(), window_in](const Tensor& dy, Grads& grads) {
    Tensor dx = zeros(shape, dy.device(), dy.dtype());
    copy_block(dy.shape(), Strided::within(dy), window_in(dx));
    grads.add(0, std::move(dx));
  });
}

void add_patch(const Tensor& canvas, const Tensor& patch, Size2 corner) {
  const Op op("add_patch", {canvas, patch});
  check_feature_map(canvas);
  check_feature_map(patch);
  DYSEG_CHECK(patch.shape() == with_plane(canvas.shape(), patch.plane()), "patch {} and canvas {} differ in N or C",
              patch.shape(), canvas.shape());
  const Window window(canvas.shape(), corner, patch.plane());
  for_each(canvas.device(), window.grid, AddBack{window, canvas.mutable_data(), patch.data()});
}

}  // namespace dyseg
