// With channels last, each tap of a depthwise filter is a product of two vectors of channels. oneDNN has fast kernels
// for only some dilations and passes. Away from the border, neighbouring pixels share each vector that is read, and in
// the weights' gradient, neighbouring rows of taps share each vector of dy.
#include <numeric>
#include <optional>
#include <span>

#include <dyseg/framework/cpu/convolutions.h>
#include <dyseg/framework/cpu/kernels/lanes.h>
#include <dyseg/framework/cpu/products/blocks.h>
#include <dyseg/framework/launch.h>

namespace dyseg::cpu {
namespace {

using Pass = Convolution::Pass;
using Vector = EightLanes::Vector;

using depthwise::Column, depthwise::Line, depthwise::Link, depthwise::Row;

/// Goes through the result, or for the data's gradient the input.
class Walk {
 public:
  Walk(const Convolution& c, Pass pass)
      : direction(c.stride.width != 1 || pass == Pass::WeightGradient ? 0
                  : pass == Pass::Forward                             ? 1
                                                                      : -1),
        own_step(direction != 0               ? c.dilation.width
                 : pass == Pass::DataGradient ? c.stride.width
                                              : 1),
        other_step(direction != 0               ? c.dilation.width
                   : pass == Pass::DataGradient ? 1
                                                : c.stride.width),
        c_(c),
        backwards_(pass == Pass::DataGradient),
        own_(backwards_ ? c.x : c.y),
        other_(backwards_ ? c.y : c.x),
        order_(own_[2]) {
    // Rows that lie a dilation apart read the same rows, which are then still in the cache.
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](int64_t row) { return row % c.dilation.height; });
    for (int64_t start = 0; start < std::min(own_step, own_[3]); ++start) lines.push_back(line_from(start));
  }

  int64_t rows() const { return own_[0] * own_[2]; }
  Row row(int64_t index) const {
    const int64_t image = index / own_[2];
    const int64_t y = order_[index % own_[2]];
    Row found{(image * own_[2] + y) * own_[3]};
    for (int64_t tap = 0; tap < c_.w[2]; ++tap) {
      const auto other = joined(y, tap * c_.dilation.height - c_.padding.height, c_.stride.height);
      if (other && *other >= 0 && *other < other_[2])
        found.links[found.count++] = {tap * c_.w[3], (image * other_[2] + *other) * other_[3]};
    }
    return found;
  }

  int direction;  ///< Unless it is 0, the walk slides: a pixel's next tap reads what its neighbour's did.
  int64_t own_step, other_step;
  std::vector<Line> lines;

 private:
  std::optional<int64_t> joined(int64_t position, int64_t reach, int64_t stride) const {
    if (!backwards_) return position * stride + reach;
    return (position - reach) % stride == 0 ? std::optional((position - reach) / stride) : std::nullopt;
  }

  Line line_from(int64_t start) const {
    const int64_t count = (own_[3] - start + own_step - 1) / own_step;
    Line line{start, count, 0, count};
    for (int64_t tap = 0; tap < c_.w[3]; ++tap) {
      const auto other = joined(start, tap * c_.dilation.width - c_.padding.width, c_.stride.width);
      if (!other) continue;
      const auto first_at = [&](int64_t edge) {
        return std::min((std::max<int64_t>(edge - *other, 0) + other_step - 1) / other_step, count);
      };
      const Column& column = line.columns[line.column_count++] = {{tap, *other}, first_at(0), first_at(other_[3])};
      line.first_inner = std::max(line.first_inner, column.first);
      line.end_inner = std::min(line.end_inner, column.end);
    }
    return line;
  }

  const Convolution& c_;
  bool backwards_;
  Shape own_, other_;
  std::vector<int64_t> order_;
};

void transpose(const float* from, int64_t rows, int64_t columns, float* to, int64_t to_pitch) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[j * to_pitch + i] = from[i * columns + j];
  }
}

template <class Value>
DYSEG_INLINE Value read(const float* from) {
  Value value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}
template <class Value>
DYSEG_INLINE void write(float* to, Value value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// Calls body<Value, count>(first channel) with up to `Most` vectors at a time, and then for single floats.
template <int Most, class Body>
DYSEG_INLINE void by_channels(int64_t c, int64_t channels, const Body& body) {
  if constexpr (Most == 0) {
    for (; c < channels; ++c) body.template operator()<float, 1>(c);
  } else {
    for (; c + Most * EightLanes::kCount <= channels; c += Most * EightLanes::kCount)
      body.template operator()<Vector, Most>(c);
    by_channels<Most / 2>(c, channels, body);
  }
}

void filter(const Walk& walk, const Tensor& in, const Tensor& w, const Tensor& out, const Epilogue& epilogue) {
  const int64_t channels = w.size(0);
  const int64_t pitch = (channels + 15) / 32 * 32 + 16;  // An odd number of cache lines, so that taps do not collide.
  const Tensor taps = empty({w.plane().area(), pitch}, w.device());
  transpose(w.data(), channels, w.plane().area(), taps.mutable_data(), pitch);
  const depthwise::Maps maps{
      in.data(),       taps.data(), out.mutable_data(), finish_of(epilogue, channels), walk.own_step,
      walk.other_step, pitch,       walk.direction};
  const auto filter_line = vector_kernels().filter_line;
  parallel_for(walk.rows(), out.size(3) * w.count(), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const Row row = walk.row(index);
      for (const Line& line : walk.lines) filter_line(maps, row, line);
    }
  });
}

/// Adds what one row of dy gives to the taps' sums.
struct Correlate {
  template <int Rows>
  void add(const Link* rows, const Link& column, const float* gradients, Range pixels) const {
    by_channels<4>(0, channels, [&]<class Value, int Count>(int64_t c) {
      const auto sum_of = [&](int r, int v) {
        return sums + (rows[r].tap + column.tap) * channels + c + v * EightLanes::kCount;
      };
      Value totals[Rows][Count];
      const float* values[Rows];
      DYSEG_UNROLL
      for (int r = 0; r < Rows; ++r) {
        values[r] = x + (rows[r].position + column.position) * channels + c;
        DYSEG_UNROLL
        for (int v = 0; v < Count; ++v) totals[r][v] = read<Value>(sum_of(r, v));
      }
      for (int64_t i = pixels.begin; i < pixels.end; ++i) {
        DYSEG_UNROLL
        for (int v = 0; v < Count; ++v) {
          const auto gradient = read<Value>(gradients + i * channels + c + v * EightLanes::kCount);
          DYSEG_UNROLL
          for (int r = 0; r < Rows; ++r)
            totals[r][v] += read<Value>(values[r] + i * stride * channels + v * EightLanes::kCount) * gradient;
        }
      }
      DYSEG_UNROLL
      for (int r = 0; r < Rows; ++r) {
        DYSEG_UNROLL
        for (int v = 0; v < Count; ++v) write(sum_of(r, v), totals[r][v]);
      }
    });
  }

  void operator()(const Row& row, const Line& line) const {
    const int64_t at_once = std::max<int64_t>(2048 / channels, 8);  // Pixels that stay in the cache for all taps.
    for (int64_t first = 0; first < line.count; first += at_once) {
      for (int64_t r = 0; r < row.count; r += 3) {
        const auto add_rows = r + 1 == row.count   ? &Correlate::add<1>
                              : r + 2 == row.count ? &Correlate::add<2>
                                                   : &Correlate::add<3>;
        for (const Column& column : std::span(line.columns, line.column_count)) {
          const Range pixels{std::max(first, column.first), std::min(first + at_once, column.end)};
          if (pixels.begin < pixels.end) (this->*add_rows)(&row.links[r], column, dy + row.pixel * channels, pixels);
        }
      }
    }
  }

  const float *x, *dy;
  float* sums;  ///< [taps, channels]
  int64_t channels, stride;
};

void find_weight_gradient(const Walk& walk, const Tensor& x, const Tensor& dy, const Tensor& dw) {
  constexpr int64_t kMostChunks = 16;
  const int64_t chunks = std::min(walk.rows(), kMostChunks);
  const int64_t channels = dw.size(0);
  const Tensor partial = zeros({chunks, dw.count()}, Device::cpu());
  const Correlate of_first{x.data(), dy.data(), partial.mutable_data(), channels, walk.other_step};
  parallel_for(chunks, dy.count() / chunks * dw.plane().area(), [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      Correlate own = of_first;
      own.sums += chunk * dw.count();
      for (int64_t index = walk.rows() * chunk / chunks; index < walk.rows() * (chunk + 1) / chunks; ++index)
        own(walk.row(index), walk.lines[0]);
    }
  });
  const Tensor total = zeros({dw.count()}, Device::cpu());
  add_chunks(partial, total.mutable_data());
  transpose(total.data(), dw.plane().area(), channels, dw.mutable_data(), dw.plane().area());
}

/// x with each channel once for each of its filters.
Tensor repeated(const Tensor& x, int64_t times) {
  if (times == 1) return x;
  Tensor wide = empty(x.shape().with(1, times * x.size(1)), x.device());
  parallel_for(x.count(), times, [times, from = x.data(), to = wide.mutable_data()](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) std::fill_n(to + i * times, times, from[i]);
  });
  return wide;
}

void sum_repeats(const Tensor& wide, const Tensor& x) {
  const int64_t times = wide.size(1) / x.size(1);
  parallel_for(x.count(), times, [times, from = wide.data(), to = x.mutable_data()](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) to[i] = std::accumulate(from + i * times, from + (i + 1) * times, 0.0F);
  });
}

}  // namespace

bool is_depthwise(const Convolution& c) {
  return c.groups > 1 && c.w[1] == 1 && std::max(c.w[2], c.w[3]) <= depthwise::kLongestSide;
}

size_t depthwise_workspace_bytes(const Convolution& c) {
  return c.w[0] == c.groups ? 0 : c.x.with(1, c.w[0]).count() * sizeof(float);
}

void convolve_depthwise(const Convolution& convolution, Pass pass, const Tensor& x, const Tensor& w, const Tensor& y,
                        const Epilogue& epilogue) {
  const Walk walk(convolution, pass);
  const int64_t times = w.size(0) / convolution.groups;
  if (pass == Pass::WeightGradient) return find_weight_gradient(walk, repeated(x, times), y, w);
  if (pass == Pass::Forward) return filter(walk, repeated(x, times), w, y, epilogue);
  if (times == 1) return filter(walk, y, w, x, epilogue);
  const Tensor wide = empty(x.shape().with(1, w.size(0)), x.device());
  filter(walk, y, w, wide, {});
  sum_repeats(wide, x);
  epilogue.apply(x);
}

}  // namespace dyseg::cpu
