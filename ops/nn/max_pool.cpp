#include <cmath>

#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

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
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t p) {
      const auto& [vertical, horizontal, channels] = windows;
      const int64_t j = p % horizontal.out;
      const int64_t i = p / horizontal.out % vertical.out;
      const T* image = in + p / horizontal.out / vertical.out * vertical.in * horizontal.in * channels + c;
      const Range rows = vertical.sources(i);
      const Range across = horizontal.sources(j);
      Packet<W> largest = by_lane<W>([](int /*lane*/) { return -INFINITY; });
      Packet<W> winner{};
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (int64_t x = across.begin; x < across.end; ++x)
          challenge(load<W>(image + (y * horizontal.in + x) * channels), windows.cell(i, j, y, x), largest, winner);
      }
      store(out + p * channels + c, largest);
      store(winners + p * channels + c, winner);
    };
  }

  template <int W>
  DYSEG_HD static void challenge(const Packet<W>& values, float cell, Packet<W>& largest, Packet<W>& winner) {
    DYSEG_ALONG_RUN
    for (int lane = 0; lane < W; ++lane) {
      const float value = values[lane];
      const float before = largest[lane];
      const bool wins = (value > before) | (value != value);  // A NaN must show.
      winner[lane] = wins ? cell : winner[lane];
      largest[lane] = wins ? value : before;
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
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t p) {
      const auto& [vertical, horizontal, channels] = windows;
      const int64_t x = p % horizontal.in;
      const int64_t y = p / horizontal.in % vertical.in;
      const int64_t n = p / horizontal.in / vertical.in;
      const Range rows = vertical.readers(y);
      const Range across = horizontal.readers(x);
      Packet<W> total{};
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        for (int64_t j = across.begin; j < across.end; ++j) {
          const int64_t at = ((n * vertical.out + i) * horizontal.out + j) * channels + c;
          const float cell = windows.cell(i, j, y, x);
          const Packet<W> gradient = load<W>(dy + at);
          const Packet<W> winner = load<W>(winners + at);
          DYSEG_ALONG_RUN
          for (int lane = 0; lane < W; ++lane) {
            const float offered = gradient[lane];
            total[lane] += winner[lane] == cell ? offered : 0;
          }
        }
      }
      store(dx + p * channels + c, total);
    };
  }
};

constexpr int kWidestOnHost = 64;

const DescribedOp kMaxPool({
    .name = "max_pool2d",
    .run = [](const Tensors& in, const Attributes& a) { return max_pool2d(in[0], pool_options(a)); },
    .reach = pool_reach,
    .onnx = [](const OpCall& call, OnnxWriter& out) { return pool_form("MaxPool", call, out); },
    .cases = pool_cases,
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exact_pool(in[0], a, [](const std::vector<double>& cells) { return std::ranges::max(cells); });
        },
});

}  // namespace

Tensor max_pool2d(const Tensor& x, const PoolOptions& options) {
  const Op op(kMaxPool, {x}, pool_attributes(options));
  const Size2 plane = pooled_plane(x, options);
  DYSEG_CHECK(options.kernel.height * options.kernel.width <= 256, "the kernel may have at most 256 cells, got {} x {}",
              options.kernel.height, options.kernel.width);
  const Windows windows{{x.size(2), plane.height, options.kernel.height, options.stride.height, options.padding.height},
                        {x.size(3), plane.width, options.kernel.width, options.stride.width, options.padding.width},
                        x.size(1)};
  const Tensor y = empty(with_plane(x.shape(), plane), x.device(), x.dtype());
  const Tensor winners = empty(y.shape(), x.device(), DType::UInt8);
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    for_each_packet<widest<T>(), kWidestOnHost>(
        x.device(), pixels_and_channels(y),
        FindMaximum<T>{windows, x.data<T>(), y.mutable_data<T>(), winners.mutable_data<uint8_t>()});
  });

  return op.record(y, [windows, winners, shape = x.shape()](const Tensor& dy, Grads& grads) {
    Tensor dx = empty(shape, dy.device(), dy.dtype());
    dispatch_floating(dy.dtype(), [&]<class T>(T) {
      for_each_packet<widest<T>(), kWidestOnHost>(
          dy.device(), pixels_and_channels(dx),
          RouteGradient<T>{windows, dy.data<T>(), winners.data<uint8_t>(), dx.mutable_data<T>()});
    });
    grads.add(0, std::move(dx));
  });
}

}  // namespace dyseg
