#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/checks.h>

namespace dyseg {
namespace {

struct CopyRows {
  const float* from;
  int64_t from_pitch;
  float* to;
  int64_t to_pitch;
  DYSEG_HD void operator()(int64_t row, int64_t i) const { to[row * to_pitch + i] = from[row * from_pitch + i]; }
};

/// In storage, a part is rows of this length, and the whole is those rows side by side.
int64_t row_length(const Shape& shape, int axis) { return shape[axis] * shape.stride(axis); }

}  // namespace

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  if (std::any_of(parts.begin(), parts.end(), is_bfloat16)) {
    std::vector<Tensor> widened(parts.size());
    std::transform(parts.begin(), parts.end(), widened.begin(), to_float32);
    return concat(widened, axis);
  }
  const Op op("concat", parts, {{"axis", axis}});
  std::vector<Shape> shapes;
  int64_t extent = 0;
  for (const Tensor& part : parts) {
    check_axis(part, axis);
    DYSEG_CHECK(part.shape().with(axis, 1) == parts[0].shape().with(axis, 1), "{} and {} differ off axis {}",
                parts[0].shape(), part.shape(), axis);
    shapes.push_back(part.shape());
    extent += part.size(axis);
  }

  const Tensor y = empty(shapes[0].with(axis, extent), parts[0].device());
  const int64_t pitch = row_length(y.shape(), axis);
  float* to = y.mutable_data();
  for (const Tensor& part : parts) {
    const int64_t length = row_length(part.shape(), axis);
    for_each(y.device(), {y.count() / pitch, length}, CopyRows{part.data(), length, to, pitch});
    to += length;
  }

  return op.record(y, [shapes, axis, pitch](const Tensor& dy, Grads& grads) {
    const float* from = dy.data();
    for (size_t i = 0; i < shapes.size(); ++i) {
      const int64_t length = row_length(shapes[i], axis);
      if (grads.needs(i)) {
        Tensor dx = empty(shapes[i], dy.device());
        for_each(dy.device(), {dy.count() / pitch, length}, CopyRows{from, pitch, dx.mutable_data(), length});
        grads.add(i, std::move(dx));
      }
      from += length;
    }
  });
}

}  // namespace dyseg
