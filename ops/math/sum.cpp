#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

struct Total {
  int64_t in, out = 1;
  DYSEG_HD Range sources(int64_t /*j*/) const { return {0, in}; }
  DYSEG_HD static float weight(int64_t /*j*/, int64_t /*k*/) { return 1; }
};

template <class T>
struct ReadPixel {
  const T* x;
  int64_t channels;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t p) { return PacketTerms<1, W>{{load<W>(x + p * channels + c)}}; };
  }
};

struct Spread {
  Broadcast<float> dy;
  float* dx;
  DYSEG_HD void operator()(int64_t row, int64_t column) const { dx[row * dy.extents[3] + column] = dy(row, column); }
};

Tensor summed(const Tensor& x, const std::vector<int>& axes) {
  Shape target = x.shape();
  for (const int axis : axes) {
    check_axis(x, axis);
    target = target.with(axis, 1);
  }
  // The outermost stored axes go in one pass, by the launcher that stays accurate over millions of rows.
  Shape partly = x.shape();
  for (int stored = 0; stored < x.rank(); ++stored) {
    constexpr int kChannelsLast[] = {0, 2, 3, 1};
    const int axis = x.rank() == 4 ? kChannelsLast[stored] : stored;
    if (target[axis] != 1) break;
    partly = partly.with(axis, 1);
  }
  Tensor y = x;
  if (partly != x.shape()) {
    const int64_t columns = partly.count();
    y = sum_rows(x.device(), {x.count() / columns, columns}, detail::ReadElement{x.data(), columns}).view(partly);
  }
  for (const int axis : axes) {
    if (y.size(axis) != 1) y = map_axis(y, axis, Total{y.size(axis)});
  }
  return y.raw() == x.raw() ? x.clone() : y;
}

Backward spread_over(const Shape& shape) {
  return [shape](const Tensor& dy, Grads& grads) {
    Tensor dx = empty(shape, dy.device());
    for_each(dy.device(), broadcast_grid(shape), Spread{{dy, shape}, dx.mutable_data()});
    grads.add(0, std::move(dx));
  };
}

Tensor to_mean(const Tensor& total, const Tensor& x) {
  return total * static_cast<float>(static_cast<double>(total.count()) / static_cast<double>(x.count()));
}

}  // namespace

Tensor sum(const Tensor& x, const std::vector<int>& axes) {
  if (is_bfloat16(x)) return sum(to_float32(x), axes);
  std::vector<Attribute> attributes;
  attributes.reserve(axes.size());
  for (const int axis : axes) attributes.emplace_back("axis", axis);
  const Op op("sum", {x}, attributes);
  return op.record(summed(x, axes), spread_over(x.shape()));
}

Tensor sum(const Tensor& x) {
  if (is_bfloat16(x)) return sum(to_float32(x));
  const Op op("sum_all", {x});
  return op.record(sum_rows(x.device(), {x.count(), 1}, detail::ReadElement{x.data(), 1}).view({}),
                   spread_over(x.shape()));
}

Tensor sum_pixels(const Tensor& x) {
  Tensor sums = empty({x.size(1)}, x.device());
  dispatch_real(x.dtype(), [&]<class T>(T) {
    sum_packets<widest<T>()>(x.device(), pixels_and_channels(x), ReadPixel<T>{x.data<T>(), x.size(1)},
                             StoreSums{sums.mutable_data(), x.size(1)});
  });
  return sums;
}

Tensor mean(const Tensor& x, const std::vector<int>& axes) { return to_mean(sum(x, axes), x); }
Tensor mean(const Tensor& x) { return to_mean(sum(x), x); }

}  // namespace dyseg
