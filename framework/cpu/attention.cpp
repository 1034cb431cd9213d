// Attention in blocks that stay in the cache, with a running softmax (Dao et al., "FlashAttention", 2022).
#include <cmath>

#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/cpu/backend.h>
#include <dyseg/framework/cpu/products/packing.h>
#include <dyseg/framework/graph/op_scopes.h>

namespace dyseg::cpu {
namespace {

constexpr int64_t kKeys = 256, kQueries = 256;  // In a block, at most.
constexpr int64_t kScorePitch = kKeys + kPanel;
constexpr int64_t kStripFloats = kPanel * kScorePitch;

constexpr int64_t packed_floats(int64_t depth, int64_t width) { return divide_up(width, kPanel) * panel_pitch(depth); }

/// Tokens by channels, of one head of one image.
struct Head {
  float* row(int64_t token) const { return values + token * pitch; }
  /// As the right operand of a product over the channels.
  void pack_transposed(Span tokens, float* to) const { pack({values, 1, pitch}, {0, depth}, tokens, to); }
  /// As that of a product over the tokens.
  void pack_plain(Span tokens, float* to) const { pack({values, pitch, 1}, tokens, {0, depth}, to); }

  void clear(Span tokens) const {
    for (int64_t i = tokens.first; i < tokens.end(); ++i) std::fill_n(row(i), depth, 0.0F);
  }

  float* values;
  int64_t pitch, depth;
};

class Heads {
 public:
  Heads(const Attention::Channels& x, const Attention& a)
      // Inputs are only read: mutable_data() would count as a write to what backward has saved.
      : first_{const_cast<float*>(x.tensor.data()) + x.first, x.pitch(), a.depth()},
        heads_(a.heads()),
        image_floats_(x.tensor.shape().stride(0)) {}
  Head operator[](int64_t i) const {
    return {first_.values + i / heads_ * image_floats_ + i % heads_ * first_.depth, first_.pitch, first_.depth};
  }

 private:
  Head first_;
  int64_t heads_, image_floats_;
};

/// A strip of `scores`, with whole panels, from `rows` of `left` and the keys that `packed` holds.
void score(const Head& left, Span rows, const float* packed, int64_t keys, float* scores) {
  vector_kernels().multiply({left.row(rows.first), left.pitch, packed, panel_pitch(left.depth), scores, kScorePitch,
                             rows.count, divide_up(keys, kPanel), left.depth});
}

/// Adds the product of `left` and `packed` to those `rows` of `to`.
void add_product(const float* left, int64_t left_pitch, const float* packed, int64_t depth, const Head& to, Span rows) {
  multiply_ragged(
      {left, left_pitch, packed, panel_pitch(depth), to.row(rows.first), to.pitch, rows.count, 0, depth, true},
      to.depth);
}

/// Of the scores that one query has met so far.
struct RunningSoftmax {
  /// Turns the next scores into weights. Returns the factor by which the earlier weights shrink.
  float take(float* scores, int64_t count, float scale) {
    std::fill(scores + count, scores + whole_panels(count), -INFINITY);
    float top = largest;
#pragma omp simd reduction(max : top)
    for (int64_t j = 0; j < whole_panels(count); ++j) top = scores[j] > top ? scores[j] : top;
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t j = 0; j < whole_panels(count); ++j) sum += scores[j] = exp_nonpositive(scale * (scores[j] - top));
    const float shrink = exp_nonpositive(scale * (largest - top));
    total = total * shrink + sum;
    largest = top;
    return shrink;
  }

  float largest = -INFINITY, total = 0;
};

/// What both passes read.
class Pass {
 protected:
  explicit Pass(const Attention& a)
      : q_(a.q, a),
        k_(a.k, a),
        v_(a.v, a),
        y_({a.y}, a),
        scale_(a.scale),
        depth_(a.depth()),
        query_count_(a.queries()),
        keys_(a.keys(), kKeys) {}

  Heads q_, k_, v_, y_;
  float scale_;
  int64_t depth_, query_count_;
  Pieces keys_;
};

class Forward : Pass {
 public:
  explicit Forward(const Attention& a) : Pass(a), log_sums_(a.log_sums.mutable_data()) {}

  int64_t scratch_floats() const { return kStripFloats + packed_floats(depth_, kKeys) + packed_floats(kKeys, depth_); }

  void run(int64_t head, Span queries, float* scratch) const {
    float* const scores = scratch;
    float* const packed_keys = scores + kStripFloats;
    float* const packed_values = packed_keys + packed_floats(depth_, kKeys);
    const Head y = y_[head];
    RunningSoftmax running[kQueries];
    y.clear(queries);
    const Pieces strips(queries, kPanel);
    for (int64_t block = 0; block < keys_.size(); ++block) {
      const Span keys = keys_[block];
      k_[head].pack_transposed(keys, packed_keys);
      v_[head].pack_plain(keys, packed_values);
      for (int64_t strip = 0; strip < strips.size(); ++strip) {
        const Span rows = strips[strip];
        score(q_[head], rows, packed_keys, keys.count, scores);
        for (int64_t i = rows.first; i < rows.end(); ++i)
          scale_row(y.row(i),
                    running[i - queries.first].take(scores + (i - rows.first) * kScorePitch, keys.count, scale_));
        add_product(scores, kScorePitch, packed_values, keys.count, y, rows);
      }
    }
    for (int64_t i = queries.first; i < queries.end(); ++i) {
      const auto [largest, total] = running[i - queries.first];
      scale_row(y.row(i), 1 / total);
      log_sums_[head * query_count_ + i] = scale_ * largest + std::log(total);
    }
  }

 private:
  void scale_row(float* row, float factor) const {
    for (int64_t c = 0; c < depth_; ++c) row[c] *= factor;
  }

  float* log_sums_;
};

/// With the weights p: dv = p' dy, ds = scale p (dy v' - sum(dy y)), dq = ds k, and dk = ds' q.
class Backward : Pass {
 public:
  explicit Backward(const Attention& a)
      : Pass(a),
        dy_({a.dy}, a),
        dq_(a.dq, a),
        dk_(a.dk, a),
        dv_(a.dv, a),
        log_sums_(a.log_sums.data()),
        queries_(a.queries(), kQueriesAtOnce) {}

  int64_t scratch_floats() const { return kParts * part_floats(); }

  void run(int64_t head, float* scratch) const {
    Parts parts;
    for (int i = 0; i < kParts; ++i) parts[i] = scratch + i * part_floats();
    dq_[head].clear({0, query_count_});
    for (int64_t block = 0; block < keys_.size(); ++block) {
      const Span keys = keys_[block];
      dk_[head].clear(keys);
      dv_[head].clear(keys);
      k_[head].pack_transposed(keys, parts[KeysAcross]);
      v_[head].pack_transposed(keys, parts[ValuesAcross]);
      k_[head].pack_plain(keys, parts[KeysDown]);
      for (int64_t i = 0; i < queries_.size(); ++i) run_block(head, queries_[i], keys, parts);
    }
  }

 private:
  static constexpr int64_t kQueriesAtOnce = 96;
  enum Part { KeysAcross, ValuesAcross, KeysDown, Weights, Slopes, Left, Right };
  static constexpr int kParts = Right + 1;
  using Parts = std::array<float*, kParts>;

  int64_t part_floats() const {
    return std::max({kQueriesAtOnce * kScorePitch, packed_floats(depth_, kKeys), packed_floats(kKeys, depth_)});
  }

  void run_block(int64_t head, Span queries, Span keys, const Parts& parts) const {
    const Pieces strips(queries, kPanel);
    for (int64_t strip = 0; strip < strips.size(); ++strip) {
      const Span rows = strips[strip];
      float* const weights = parts[Weights] + strip * kStripFloats;
      float* const slopes = parts[Slopes] + strip * kStripFloats;
      score(q_[head], rows, parts[KeysAcross], keys.count, weights);
      score(dy_[head], rows, parts[ValuesAcross], keys.count, slopes);
      for (int64_t i = 0; i < rows.count; ++i)
        differentiate(head, rows.first + i, keys.count, weights + i * kScorePitch, slopes + i * kScorePitch);
      add_product(slopes, kScorePitch, parts[KeysDown], keys.count, dq_[head], rows);
    }
    const auto add_transposed = [&](const float* block, const Head& right, const Head& to) {
      pack({block, kScorePitch, 1}, {0, queries.count}, {0, whole_panels(keys.count)}, parts[Left]);
      right.pack_plain(queries, parts[Right]);
      const Pieces panels(keys, kPanel);
      for (int64_t p = 0; p < panels.size(); ++p)
        add_product(parts[Left] + p * panel_pitch(queries.count), Strip::kPacked, parts[Right], queries.count, to,
                    panels[p]);
    };
    add_transposed(parts[Weights], dy_[head], dv_[head]);
    add_transposed(parts[Slopes], q_[head], dk_[head]);
  }

  /// One query's scores become p, and its dy v' becomes ds.
  void differentiate(int64_t head, int64_t query, int64_t count, float* weights, float* slopes) const {
    const float* const y = y_[head].row(query);
    const float* const dy = dy_[head].row(query);
    float expected = 0;
#pragma omp simd reduction(+ : expected)
    for (int64_t c = 0; c < depth_; ++c) expected += y[c] * dy[c];
    const float log_sum = log_sums_[head * query_count_ + query];
    const float scale = scale_;
    std::fill(weights + count, weights + whole_panels(count), -INFINITY);
#pragma omp simd
    for (int64_t j = 0; j < whole_panels(count); ++j) {
      weights[j] = exp_nonpositive(scale * weights[j] - log_sum);
      slopes[j] = scale * weights[j] * (slopes[j] - expected);
    }
  }

  Heads dy_, dq_, dk_, dv_;
  const float* log_sums_;
  Pieces queries_;
};

}  // namespace

bool CpuBackend::fuses_attention() const { return !PlainOps::active(); }

bool CpuBackend::attend(const Attention& a) {
  if (!fuses_attention() || a.y.dtype() != DType::Float32) return false;
  // A panel of columns stands for each head. In backward it is one task, so that its sums have one order.
  const int64_t columns = a.images() * a.heads() * kPanel;
  const auto share_out = [&](ProductShape shape, int64_t floats, const auto& work) {
    Tasks(shape, {kQueries, kPanel, shape.depth}).run(floats, [&](float* scratch, const Tasks::Next& next) {
      for (Task task{}; next(task);) work(task.columns.first / kPanel, task.rows, scratch);
    });
  };
  if (a.is_backward()) {
    const Backward backward(a);
    share_out({1, columns, a.queries() * a.keys()}, backward.scratch_floats(),
              [&](int64_t head, Span /*rows*/, float* scratch) { backward.run(head, scratch); });
  } else {
    const Forward forward(a);
    share_out({a.queries(), columns, a.keys()}, forward.scratch_floats(),
              [&](int64_t head, Span rows, float* scratch) { forward.run(head, rows, scratch); });
  }
  return true;
}

}  // namespace dyseg::cpu
