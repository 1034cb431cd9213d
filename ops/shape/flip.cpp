#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>

namespace dyseg {
namespace {

struct Mirror {
  int64_t in, out;
  DYSEG_HD Range sources(int64_t j) const { return {in - 1 - j, in - j}; }
  DYSEG_HD static float weight(int64_t /*j*/, int64_t /*k*/) { return 1; }
};

}  // namespace

Tensor flip(const Tensor& x, int axis) {
  if (is_bfloat16(x)) return flip(to_float32(x), axis);
  const Op op("flip", {x}, {{"axis", axis}});
  check_axis(x, axis);
  return op.record(map_axis(x, axis, Mirror{x.size(axis), x.size(axis)}),
                   [axis](const Tensor& dy, Grads& grads) { grads.add(0, flip(dy, axis)); });
}

}  // namespace dyseg
