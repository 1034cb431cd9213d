#include "smooth_abs.h"

#include <cmath>

#include <dyseg/framework/launch.h>
#include <dyseg/framework/op.h>

using namespace dyseg;  // NOLINT(google-build-using-namespace)

namespace {

struct Forward {
  const float* x;
  float* y;
  float width;
  DYSEG_HD void operator()(int64_t i) const { y[i] = sqrtf(x[i] * x[i] + width * width); }
};

struct Gradient {
  const float *x, *y, *dy;
  float* dx;
  DYSEG_HD void operator()(int64_t i) const { dx[i] = dy[i] * x[i] / y[i]; }
};

}  // namespace

Tensor smooth_abs(const Tensor& x, float width) {
  const Op op("smooth_abs", {x}, {{"width", width}});
  DYSEG_CHECK(width > 0, "the width must be positive, got {}", width);
  const Tensor y = empty_like(x);
  for_each(x.device(), x.count(), Forward{x.data(), y.mutable_data(), width});
  return op.record(y, [x = save(x), y = save(y)](const Tensor& dy, Grads& grads) {
    const Tensor dx = empty_like(dy);
    for_each(dy.device(), dy.count(), Gradient{x.get().data(), y.get().data(), dy.data(), dx.mutable_data()});
    grads.add(0, dx);
  });
}
