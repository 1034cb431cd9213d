#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/internal_ops.h>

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

struct Cut {
  Window window;
  const float* whole;
  float* patch;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    patch[row * window.length + i] = whole[window.start(row) + i];
  }
};

struct AddBack {
  Window window;
  float* whole;
  const float* patch;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    whole[window.start(row) + i] += patch[row * window.length + i];
  }
};

}  // namespace

Tensor crop(const Tensor& x, Size2 corner, Size2 size) {
  if (is_bfloat16(x)) return crop(to_float32(x), corner, size);
  const Op op("crop", {x},
              {{"top", corner.height}, {"left", corner.width}, {"height", size.height}, {"width", size.width}});
  check_feature_map(x);
  const Window window(x.shape(), corner, size);
  const Tensor y = empty(with_plane(x.shape(), size), x.device());
  for_each(x.device(), window.grid, Cut{window, x.data(), y.mutable_data()});
  return op.record(y, [shape = x.shape(), corner](const Tensor& dy, Grads& grads) {
    Tensor dx = zeros(shape, dy.device());
    add_patch(dx, dy, corner);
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
