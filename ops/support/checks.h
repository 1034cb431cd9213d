// Argument checks that several ops share.
#pragma once

#include <dyseg/framework/box.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

inline void check_feature_map(const Tensor& x) {
  DYSEG_CHECK(x.rank() == 4 && x.count() > 0, "expected a non-empty input [N, C, H, W], got {}", x.shape());
}

inline void check_part(const Tensor& x, const Part& part) {
  check_feature_map(x);
  DYSEG_CHECK(x.plane() == part.box.size() && (part.box & Box::of(part.whole)) == part.box,
              "input {} is not the part at row {}, column {} of a plane of {} x {}", x.shape(), part.box.top,
              part.box.left, part.whole.height, part.whole.width);
}

inline void check_resize(const Tensor& x, Size2 size) {
  check_feature_map(x);
  DYSEG_CHECK(size.height > 0 && size.width > 0, "the size must be positive, got {} x {}", size.height, size.width);
}

inline void check_axis(const Tensor& x, int axis) {
  DYSEG_CHECK(axis >= 0 && axis < x.rank(), "input {} has no axis {}", x.shape(), axis);
  DYSEG_CHECK(x.count() > 0, "input {} is empty", x.shape());
}

inline void check_channel_vector(const char* name, const Tensor& vector, int64_t channels) {
  DYSEG_CHECK(vector.shape() == Shape{channels}, "{} is {}, but there are {} channels", name, vector.shape(), channels);
}

inline void check_norm(const Shape& x, const BatchNormTensors& tensors, const NormTail& tail) {
  check_channel_vector("scale", tensors.scale, x[1]);
  check_channel_vector("bias", tensors.bias, x[1]);
  check_channel_vector("mean", tensors.mean, x[1]);
  check_channel_vector("variance", tensors.variance, x[1]);
  DYSEG_CHECK(!tail.shortcut.defined() || tail.shortcut.shape() == x,
              "the shortcut is {}, but what it is added to is {}", tail.shortcut.shape(), x);
}

/// It is the innermost in memory.
inline int channel_axis(const Shape& shape) { return shape.rank() == 4 ? 1 : shape.rank() - 1; }

inline Shape with_plane(const Shape& shape, Size2 plane) { return {shape[0], shape[1], plane.height, plane.width}; }

/// The plane that pooling `x` gives.
inline Size2 pooled_plane(const Tensor& x, const PoolOptions& options) {
  check_feature_map(x);
  const auto along = [&](int64_t extent, int64_t kernel, int64_t stride, int64_t padding) {
    DYSEG_CHECK(kernel > 0 && stride > 0 && padding >= 0 && 2 * padding <= kernel,
                "kernel {} and stride {} must be positive, and padding {} at most half the kernel", kernel, stride,
                padding);
    const int64_t travel = extent + 2 * padding - kernel + (options.ceil_mode ? stride - 1 : 0);
    DYSEG_CHECK(travel >= 0, "input {} is smaller than the kernel of {}", x.shape(), kernel);
    // A window that would start in the padding is dropped.
    return travel / stride * stride >= extent + padding ? travel / stride : travel / stride + 1;
  };
  return {along(x.size(2), options.kernel.height, options.stride.height, options.padding.height),
          along(x.size(3), options.kernel.width, options.stride.width, options.padding.width)};
}

}  // namespace dyseg
