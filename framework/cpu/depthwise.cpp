// With channels last, each tap of a depthwise filter is a product of two vectors of channels. oneDNN has fast kernels
// for only some dilations and passes.
#include <array>
#include <numeric>

#include <dyseg/framework/cpu/convolutions.h>
#include <dyseg/framework/cpu/kernels/lanes.h>
#include <dyseg/framework/cpu/products/blocks.h>
#include <dyseg/framework/launch.h>

namespace dyseg::cpu {
namespace {

using Pass = Convolution::Pass;

constexpr int64_t kLongestSide = 9;

/// Along one axis, the taps that join each position of one map to positions of the other.
class Links {
 public:
  struct Link {
    int64_t tap, position;
  };

  /// From the result to the input or, `backwards`, the other way.
  Links(const Convolution& c, int axis, bool backwards)
      : stride_(along(c.stride, axis)),
        padding_(along(c.padding, axis)),
        dilation_(along(c.dilation, axis)),
        taps_(c.w[axis]),
        other_length_((backwards ? c.y : c.x)[axis]),
        backwards_(backwards) {}

  /// Returns how many there are.
  int64_t find(int64_t position, std::array<Link, kLongestSide>& links) const {
    int64_t count = 0;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const int64_t reach = tap * dilation_ - padding_;
      int64_t other = backwards_ ? position - reach : position * stride_ + reach;
      if (backwards_ && stride_ > 1) other = other % stride_ == 0 ? other / stride_ : -1;
      if (other >= 0 && other < other_length_) links[count++] = {tap, other};
    }
    return count;
  }

 private:
  static int64_t along(Size2 pair, int axis) { return axis == 2 ? pair.height : pair.width; }

  int64_t stride_, padding_, dilation_, taps_, other_length_;
  bool backwards_;
};

/// For one pixel: the offsets of the other map's pixels that it is joined to, and of their taps in [taps, channels].
struct Terms {
  std::array<int64_t, kLongestSide * kLongestSide> pixels, taps;
  int64_t count;
};

/// Goes through the pixels of the result or, `backwards`, of the input.
class Walk {
 public:
  Walk(const Convolution& c, bool backwards)
      : own_(backwards ? c.x : c.y),
        other_(backwards ? c.y : c.x),
        taps_across_(c.w[3]),
        down_(c, 2, backwards),
        across_(c, 3, backwards),
        order_(own_[2]) {
    // Rows that lie a dilation apart read the same rows, which are then still in the cache.
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, {}, [&](int64_t row) { return row % c.dilation.height; });
  }

  int64_t rows() const { return own_[0] * own_[2]; }

  /// Calls body(pixel, terms) along each row.
  template <class Body>
  void visit(int64_t first_row, int64_t end_row, const Body& body) const {
    const int64_t channels = own_[1];
    std::array<Links::Link, kLongestSide> rows{};
    std::array<Links::Link, kLongestSide> columns{};
    Terms terms{};
    for (int64_t row = first_row; row < end_row; ++row) {
      const int64_t image = row / own_[2];
      const int64_t y = order_[row % own_[2]];
      const int64_t height = down_.find(y, rows);
      for (int64_t x = 0; x < own_[3]; ++x) {
        const int64_t width = across_.find(x, columns);
        terms.count = 0;
        for (int64_t i = 0; i < height; ++i) {
          for (int64_t j = 0; j < width; ++j, ++terms.count) {
            terms.pixels[terms.count] =
                ((image * other_[2] + rows[i].position) * other_[3] + columns[j].position) * channels;
            terms.taps[terms.count] = (rows[i].tap * taps_across_ + columns[j].tap) * channels;
          }
        }
        body((image * own_[2] + y) * own_[3] + x, terms);
      }
    }
  }

 private:
  Shape own_, other_;
  int64_t taps_across_;
  Links down_, across_;
  std::vector<int64_t> order_;
};

void transpose(const float* from, int64_t rows, int64_t columns, float* to) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[j * rows + i] = from[i * columns + j];
  }
}

struct Filter {
  /// Of `Count` values of type Value, a float or a vector, from channel c on.
  template <class Value, int Count>
  DYSEG_INLINE void apply(int64_t pixel, const Terms& terms, int64_t c) const {
    constexpr int64_t kStep = std::is_same_v<Value, float> ? 1 : EightLanes::kCount;
    Value sums[Count] = {};
    for (int64_t k = 0; k < terms.count; ++k) {
      DYSEG_UNROLL
      for (int i = 0; i < Count; ++i) {
        sums[i] += EpilogueKernel::read<Value>(in + terms.pixels[k] + c + i * kStep) *
                   EpilogueKernel::read<Value>(taps + terms.taps[k] + c + i * kStep);
      }
    }
    DYSEG_UNROLL
    for (int i = 0; i < Count; ++i) {
      const Value value = finish(sums[i], pixel, c + i * kStep);
      __builtin_memcpy(out + pixel * finish.channels + c + i * kStep, &value, sizeof value);
    }
  }

  void operator()(int64_t pixel, const Terms& terms) const {
    using Vector = EightLanes::Vector;
    constexpr int kAtOnce = 8;
    const Filter own = *this;  // A private copy cannot alias the output.
    int64_t c = 0;
    for (; c + kAtOnce * EightLanes::kCount <= finish.channels; c += kAtOnce * EightLanes::kCount)
      own.apply<Vector, kAtOnce>(pixel, terms, c);
    for (; c + EightLanes::kCount <= finish.channels; c += EightLanes::kCount) own.apply<Vector, 1>(pixel, terms, c);
    for (; c < finish.channels; ++c) own.apply<float, 1>(pixel, terms, c);
  }

  const float *in, *taps;
  float* out;
  EpilogueKernel finish;
};

void filter(const Walk& walk, const Tensor& in, const Tensor& w, const Tensor& out, const Epilogue& epilogue) {
  const Tensor taps = empty_like(w);
  transpose(w.data(), w.size(0), w.plane().area(), taps.mutable_data());
  const Filter kernel{in.data(), taps.data(), out.mutable_data(), {epilogue, w.size(0)}};
  parallel_for(walk.rows(), out.size(3) * w.count(),
               [&](int64_t begin, int64_t end) { walk.visit(begin, end, kernel); });
}

void find_weight_gradient(const Walk& walk, const Tensor& x, const Tensor& dy, const Tensor& dw) {
  constexpr int64_t kMostChunks = 16;
  const int64_t chunks = std::min(walk.rows(), kMostChunks);
  const int64_t channels = dw.size(0);
  const Tensor partial = zeros({chunks, dw.count()}, Device::cpu());
  const auto add_chunk = [&, sums = partial.mutable_data(), in = x.data(), gradients = dy.data()](int64_t chunk) {
    walk.visit(walk.rows() * chunk / chunks, walk.rows() * (chunk + 1) / chunks,
               [=, own = sums + chunk * dw.count()](int64_t pixel, const Terms& terms) {
                 const float* gradient = gradients + pixel * channels;
                 for (int64_t k = 0; k < terms.count; ++k) {
                   float* const sum = own + terms.taps[k];
                   const float* value = in + terms.pixels[k];
                   DYSEG_INDEPENDENT_ITERATIONS
                   for (int64_t c = 0; c < channels; ++c) sum[c] += value[c] * gradient[c];
                 }
               });
  };
  parallel_for(chunks, dy.count() / chunks, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) add_chunk(chunk);
  });
  const Tensor total = zeros({dw.count()}, Device::cpu());
  add_chunks(partial, total.mutable_data());
  transpose(total.data(), dw.plane().area(), channels, dw.mutable_data());
}

}  // namespace

bool is_depthwise(const Convolution& c) {
  return c.groups > 1 && c.w[0] == c.groups && c.w[1] == 1 && std::max(c.w[2], c.w[3]) <= kLongestSide;
}

void convolve_depthwise(const Convolution& convolution, Pass pass, const Tensor& x, const Tensor& w, const Tensor& y,
                        const Epilogue& epilogue) {
  const Walk walk(convolution, pass == Pass::DataGradient);
  if (pass == Pass::WeightGradient) return find_weight_gradient(walk, x, y, w);
  pass == Pass::Forward ? filter(walk, x, w, y, epilogue) : filter(walk, y, w, x, epilogue);
}

}  // namespace dyseg::cpu
