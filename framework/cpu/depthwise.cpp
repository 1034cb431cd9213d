// With channels last, each tap of a depthwise filter is a product of two vectors of channels. oneDNN has fast kernels
// for only some dilations and passes. Away from the border, neighbouring pixels share each vector that is read, and in
// the weights' gradient, neighbouring rows of taps share each vector of dy.
#include <numeric>
#include <optional>

#include <dyseg/framework/cpu/convolutions.h>
#include <dyseg/framework/cpu/products/blocks.h>
#include <dyseg/framework/launch.h>

namespace dyseg::cpu {
namespace {

using Pass = Convolution::Pass;

using depthwise::Column, depthwise::Line, depthwise::Row;

constexpr int64_t kMostChunks = 16;  // Of the weights' gradient.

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

void filter(const Walk& walk, const Tensor& in, const Tensor& w, const Tensor& out, const Epilogue& epilogue) {
  const int64_t channels = w.size(0);
  const int64_t pitch = (channels + 15) / 32 * 32 + 16;  // An odd number of cache lines, so that taps do not collide.
  const Tensor taps = empty({w.plane().area(), pitch}, w.device());
  transpose(w.data(), channels, w.plane().area(), taps.mutable_data(), pitch);
  const depthwise::Maps maps{
      in.raw(),        taps.data(), out.mutable_raw(), finish_of(epilogue, channels), walk.own_step,
      walk.other_step, pitch,       walk.direction};
  const auto filter_line = map_kernels(in.dtype()).filter_line;
  parallel_for(walk.rows(), out.size(3) * w.count(), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const Row row = walk.row(index);
      for (const Line& line : walk.lines) filter_line(maps, row, line);
    }
  });
}

void find_weight_gradient(const Walk& walk, const Tensor& x, const Tensor& dy, const Tensor& dw) {
  const int64_t chunks = std::min(walk.rows(), kMostChunks);
  const int64_t channels = dw.size(0);
  const Tensor partial = zeros({chunks, dw.count()}, Device::cpu());
  const depthwise::Correlation of_first{x.raw(), dy.raw(), partial.mutable_data(), channels, walk.other_step};
  const auto correlate_line = map_kernels(x.dtype()).correlate_line;
  parallel_for(chunks, dy.count() / chunks * dw.plane().area(), [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      depthwise::Correlation own = of_first;
      own.sums += chunk * dw.count();
      for (int64_t index = walk.rows() * chunk / chunks; index < walk.rows() * (chunk + 1) / chunks; ++index)
        correlate_line(own, walk.row(index), walk.lines[0]);
    }
  });
  const Tensor total = zeros({dw.count()}, Device::cpu());
  add_chunks(partial, total.mutable_data());
  transpose(total.data(), dw.plane().area(), channels, dw.mutable_data(), dw.plane().area());
}

/// x with each channel once for each of its filters.
template <class T>
Tensor repeated(const Tensor& x, int64_t times) {
  if (times == 1) return x;
  Tensor wide = empty(x.shape().with(1, times * x.size(1)), x.device(), x.dtype());
  parallel_for(x.count(), times, [times, from = x.data<T>(), to = wide.mutable_data<T>()](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) std::fill_n(to + i * times, times, from[i]);
  });
  return wide;
}

template <class T>
void sum_repeats(const Tensor& wide, const Tensor& x) {
  const int64_t times = wide.size(1) / x.size(1);
  parallel_for(x.count(), times, [times, from = wide.data<T>(), to = x.mutable_data<T>()](int64_t begin, int64_t end) {
    const auto add = [](float sum, T value) { return sum + static_cast<float>(value); };
    for (int64_t i = begin; i < end; ++i)
      to[i] = static_cast<T>(std::accumulate(from + i * times, from + (i + 1) * times, 0.0F, add));
  });
}

}  // namespace

bool is_depthwise(const Convolution& c) {
  return c.groups > 1 && c.w[1] == 1 && std::max(c.w[2], c.w[3]) <= depthwise::kLongestSide;
}

size_t depthwise_workspace_bytes(const Convolution& c, Pass pass, DType dtype) {
  const size_t taps = (pass == Pass::WeightGradient ? kMostChunks + 1 : 1) * c.w.count() * sizeof(float);
  return taps + (c.w[0] == c.groups ? 0 : c.x.with(1, c.w[0]).count() * size_of(dtype));
}

void convolve_depthwise(const Convolution& convolution, Pass pass, const Tensor& x, const Tensor& w, const Tensor& y,
                        const Epilogue& epilogue) {
  const Walk walk(convolution, pass);
  const int64_t times = w.size(0) / convolution.groups;
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    if (pass == Pass::WeightGradient) return find_weight_gradient(walk, repeated<T>(x, times), y, w);
    if (pass == Pass::Forward) return filter(walk, repeated<T>(x, times), w, y, epilogue);
    if (times == 1) return filter(walk, y, w, x, epilogue);
    const Tensor wide = empty(x.shape().with(1, w.size(0)), x.device(), x.dtype());
    filter(walk, y, w, wide, {});
    sum_repeats<T>(wide, x);
    epilogue.apply(x);
  });
}

}  // namespace dyseg::cpu
