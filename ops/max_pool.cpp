#include <cmath>

#include <dyseg/ops/axis_map.h>
#include <dyseg/ops/checks.h>

namespace dyseg {
namespace {

struct Windows {
  SlidingWindows vertical, horizontal;
  int64_t channels;
  /// Numbers the cells of the window (i, j).
  DYSEG_HD uint8_t cell(int64_t i, int64_t j, int64_t y, int64_t x) const {
    return static_cast<uint8_t>((y - vertical.sources(i).begin) * horizontal.kernel + x - horizontal.sources(j).begin);
  }
};

template <class T>
struct FindMaximum {
  Windows windows;
  const T* in;
  T* out;
  uint8_t* winners;
  DYSEG_HD void operator()(int64_t p, Range span) const {
    const auto [vertical, horizontal, channels] = windows;
    const int64_t j = p % horizontal.out;
    const int64_t i = p / horizontal.out % vertical.out;
    const T* image = in + p / horizontal.out / vertical.out * vertical.in * horizontal.in * channels;
    const Range rows = vertical.sources(i);
    const Range columns = horizontal.sources(j);
    T* __restrict largest = out + p * channels;
    uint8_t* __restrict winner = winners + p * channels;
    for (int64_t c = span.begin; c < span.end; ++c) {
      largest[c] = static_cast<T>(-INFINITY);
      winner[c] = 0;
    }
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        const T* values = image + (y * horizontal.in + x) * channels;
        const uint8_t cell = windows.cell(i, j, y, x);
        for (int64_t c = span.begin; c < span.end; ++c) {
          const auto value = static_cast<float>(values[c]);
          const auto before = static_cast<float>(largest[c]);
          const uint8_t leader = winner[c];
          const bool wins = (value > before) | (value != value);  // A NaN must show.
          winner[c] = wins ? cell : leader;
          largest[c] = static_cast<T>(wins ? value : before);
        }
      }
    }
  }
};

/// Each input collects from the windows that it won, which needs no atomics.
template <class T>
struct RouteGradient {
  Windows windows;
  const T* dy;
  const uint8_t* winners;
  T* dx;
  DYSEG_HD void operator()(int64_t p, Range span) const {
    const auto [vertical, horizontal, channels] = windows;
    const int64_t x = p % horizontal.in;
    const int64_t y = p / horizontal.in % vertical.in;
    const int64_t n = p / horizontal.in / vertical.in;
    const Range rows = vertical.readers(y);
    const Range columns = horizontal.readers(x);
    T* __restrict total = dx + p * channels;
    for (int64_t c = span.begin; c < span.end; ++c) total[c] = static_cast<T>(0.0F);
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      for (int64_t j = columns.begin; j < columns.end; ++j) {
        const int64_t at = ((n * vertical.out + i) * horizontal.out + j) * channels;
        const uint8_t cell = windows.cell(i, j, y, x);
        for (int64_t c = span.begin; c < span.end; ++c) {
          const auto gradient = static_cast<float>(dy[at + c]);
          total[c] = static_cast<T>(static_cast<float>(total[c]) + (winners[at + c] == cell ? gradient : 0));
        }
      }
    }
  }
};

}  // namespace

Tensor max_pool2d(const Tensor& x, const PoolOptions& options) {
  const Op op("max_pool2d", {x}, pool_attributes(options));
  const Size2 plane = pooled_plane(x, options);
  DYSEG_CHECK(options.kernel.height * options.kernel.width <= 256, "the kernel may have at most 256 cells, got {} x {}",
              options.kernel.height, options.kernel.width);
  const Windows windows{{x.size(2), plane.height, options.kernel.height, options.stride.height, options.padding.height},
                        {x.size(3), plane.width, options.kernel.width, options.stride.width, options.padding.width},
                        x.size(1)};
  const Tensor y = empty(with_plane(x.shape(), plane), x.device(), x.dtype());
  const Tensor winners = empty(y.shape(), x.device(), DType::UInt8);
  dispatch_real(x.dtype(), [&]<class T>(T) {
    for_each_span(x.device(), pixels_and_channels(y),
                  FindMaximum<T>{windows, x.data<T>(), y.mutable_data<T>(), winners.mutable_data<uint8_t>()});
  });

  return op.record(y, [windows, winners, shape = x.shape()](const Tensor& dy, Grads& grads) {
    Tensor dx = empty(shape, dy.device(), dy.dtype());
    dispatch_real(dy.dtype(), [&]<class T>(T) {
      for_each_span(dy.device(), pixels_and_channels(dx),
                    RouteGradient<T>{windows, dy.data<T>(), winners.data<uint8_t>(), dx.mutable_data<T>()});
    });
    grads.add(0, std::move(dx));
  });
}

}  // namespace dyseg
