#include <cmath>
#include <map>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/backend/launch_rows.h>
#include <dyseg/ops/nn/attention_by_products.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// Scores in a block. A device goes below what its plan has counted only if its free memory is in pieces.
constexpr int64_t kPlannedBlock = 1 << 21, kLeastBlock = 1 << 16;

int64_t length_of(Range range) { return range.end - range.begin; }

/// The scores of some queries and keys, as [images, heads, queries, pitch]. The pitch is in whole packets.
struct Block {
  Block(const Attention& a, Range of_queries, Range of_keys)
      : queries(of_queries),
        keys(of_keys),
        images(a.images()),
        heads(a.heads()),
        all_queries(a.queries()),
        pitch((length_of(keys) + detail::kWidestOnGpu - 1) / detail::kWidestOnGpu * detail::kWidestOnGpu) {}

  Grid grid() const { return {images * heads * length_of(queries), pitch}; }
  Matrix over(const Tensor& values) const {
    const int64_t of_head = length_of(queries) * pitch;
    return Matrix{values, length_of(queries), length_of(keys), pitch}.repeated({images, heads * of_head},
                                                                               {heads, of_head});
  }

  /// Of a row, in [images, heads, all queries].
  DYSEG_HD int64_t by_head(int64_t row) const {
    const int64_t count = queries.end - queries.begin;
    return row / count * all_queries + queries.begin + row % count;
  }
  /// The same in [images, all queries, heads].
  DYSEG_HD int64_t by_token(int64_t row) const {
    const int64_t head = by_head(row) / all_queries;
    return (head / heads * all_queries + by_head(row) % all_queries) * heads + head % heads;
  }

  Range queries, keys;
  int64_t images, heads, all_queries, pitch;
};

/// For a block that has all the keys. `weights` may be the scores' own memory.
template <class T>
struct ScoresToWeights {
  Block block;
  const float* scores;
  T* weights;
  float* log_sums;
  float scale;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    const auto scaled = [&](int64_t c) {
      const Packet<W> values = load<W>(scores + row.index * block.pitch + c);
      return by_lane<W>([&](int lane) { return c + lane < block.keys.end ? scale * values[lane] : -INFINITY; });
    };
    const auto powers = [&](int64_t c, float less) {
      const Packet<W> values = scaled(c);
      return by_lane<W>([&](int lane) { return exp_nonpositive(values[lane] - less); });
    };
    const float largest = max_along(row, scaled);
    const float log_sum = largest + logf(sum_along(row, [&](int64_t c) { return powers(c, largest); }));
    row.each([&](int64_t c) { store(weights + row.index * block.pitch + c, powers(c, log_sum)); });
    if (row.leads()) log_sums[block.by_head(row.index)] = log_sum;
  }
};

/// From the scores and dy v', the weights p and the scores' gradient scale p (dy v' - sum(dy y)). No product reads the
/// padding.
template <class T>
struct ScoresToSlopes {
  Block block;
  const float *scores, *along_values, *log_sums, *expected;
  T *weights, *slopes;
  float scale;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    row.each([&, log_sum = log_sums[block.by_head(row.index)], mean = expected[block.by_token(row.index)]](int64_t c) {
      const int64_t i = row.index * block.pitch + c;
      const Packet<W> values = load<W>(scores + i);
      const Packet<W> gradient = load<W>(along_values + i);
      const Packet<W> shares = by_lane<W>([&](int lane) { return exp_nonpositive(scale * values[lane] - log_sum); });
      store(weights + i, shares);
      store(slopes + i, by_lane<W>([&](int lane) { return scale * shares[lane] * (gradient[lane] - mean); }));
    });
  }
};

template <class T>
class Passes {
 public:
  Passes(const Attention& a, int64_t most_scores) : a_(a), most_scores_(most_scores) {}

  void forward() const {
    for (const Range queries : ranges(a_.queries(), a_.keys())) {
      const Block block(a_, queries, all_keys());
      const Tensor scores = products(block, a_.q, a_.k);
      const Tensor weights = in_place_or_bf16(scores);
      for_each_row<widest<T>()>(
          device(), block.grid(),
          ScoresToWeights<T>{block, scores.data(), weights.mutable_data<T>(), a_.log_sums.mutable_data(), a_.scale});
      gemm(block.over(weights), heads_of(a_.v, all_keys()), heads_of({a_.y}, queries));
    }
  }

  /// Each gradient is a sum along one side of the scores, so it takes blocks that are whole on that side.
  void backward() const {
    const Tensor expected = sum_runs(a_.y, a_.dy, a_.depth());
    const std::vector<Range> by_keys = ranges(a_.keys(), a_.queries());
    const auto find_dq = [&](const Matrix& slopes, Range queries) {
      gemm(slopes, heads_of(a_.k, all_keys()), heads_of(a_.dq, queries));
    };
    for (const Range keys : by_keys) {
      const auto [weights, slopes] = weights_and_slopes({a_, all_queries(), keys}, expected);
      gemm(weights.transpose(), heads_of({a_.dy}, all_queries()), heads_of(a_.dv, keys));
      gemm(slopes.transpose(), heads_of(a_.q, all_queries()), heads_of(a_.dk, keys));
      if (by_keys.size() == 1) return find_dq(slopes, all_queries());
    }
    for (const Range queries : ranges(a_.queries(), a_.keys()))
      find_dq(weights_and_slopes({a_, queries, all_keys()}, expected).second, queries);
  }

 private:
  std::vector<Range> ranges(int64_t count, int64_t other_side) const {
    const int64_t step = std::clamp<int64_t>(most_scores_ / (a_.images() * a_.heads() * other_side), 1, count);
    std::vector<Range> all;
    for (int64_t first = 0; first < count; first += step) all.push_back({first, std::min(first + step, count)});
    return all;
  }

  Device device() const { return a_.y.device(); }
  Range all_keys() const { return {0, a_.keys()}; }
  Range all_queries() const { return {0, a_.queries()}; }
  void gemm(const Matrix& a, const Matrix& b, const Matrix& product) const { backend(device()).gemm(a, b, product); }

  Matrix heads_of(const Attention::Channels& x, Range tokens) const {
    return Matrix::over(x.tensor)
        .with_rows(tokens.begin, length_of(tokens))
        .with_columns(x.first, a_.depth())
        .repeated({a_.images(), x.tokens() * x.pitch()}, {a_.heads(), a_.depth()});
  }

  Tensor products(const Block& block, const Attention::Channels& by_query, const Attention::Channels& by_key) const {
    Tensor values = empty({block.grid().rows, block.pitch}, device());
    gemm(heads_of(by_query, block.queries), heads_of(by_key, block.keys).transpose(), block.over(values));
    return values;
  }

  static Tensor in_place_or_bf16(const Tensor& x) {
    return std::is_same_v<T, float> ? x : empty(x.shape(), x.device(), dtype_of<T>());
  }

  std::pair<Matrix, Matrix> weights_and_slopes(const Block& block, const Tensor& expected) const {
    const Tensor scores = products(block, a_.q, a_.k);
    const Tensor along_values = products(block, {a_.dy}, a_.v);
    const Tensor weights = in_place_or_bf16(scores);
    const Tensor slopes = in_place_or_bf16(along_values);
    for_each_row<widest<T>()>(
        device(), block.grid(),
        ScoresToSlopes<T>{block, scores.data(), along_values.data(), a_.log_sums.data(), expected.data(),
                          weights.mutable_data<T>(), slopes.mutable_data<T>(), a_.scale});
    return {block.over(weights), block.over(slopes)};
  }

  const Attention& a_;
  int64_t most_scores_;
};

void run(const Attention& a, int64_t most_scores) {
  dispatch_floating(a.y.dtype(), [&]<class T>(T) {
    const Passes<T> passes(a, most_scores);
    a.is_backward() ? passes.backward() : passes.forward();
  });
}

}  // namespace

void attend_by_products(const Attention& attention) {
  const Device device = attention.y.device();
  const bool is_dry_run = device == Device::meta() && imitates_on_meta();
  if (device == Device::cpu() || is_dry_run) return run(attention, kPlannedBlock);

  // What did not fit is not tried again, so that steps are alike and can be replayed.
  thread_local std::map<Device, int64_t> most_scores;
  int64_t& most = most_scores.try_emplace(device, INT64_MAX).first->second;
  for (;;) {
    const int64_t tried = std::min(most, attention.log_sums.count() * attention.keys());
    try {
      return run(attention, tried);
    } catch (const OutOfMemory&) {
      if (tried <= kLeastBlock) throw;
      most = std::max(tried / 2, kLeastBlock);
    }
  }
}

}  // namespace dyseg
