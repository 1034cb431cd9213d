#include <cmath>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/launch.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/ops/nn/attention.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

// A block's scores are [keys, queries], so that a GPU's neighbouring threads read neighbouring memory.

struct FindLogSum {
  const float* scores;
  float* log_sums;
  Grid block;
  float scale;
  DYSEG_HD void operator()(int64_t query) const {
    const float largest = largest_of(scores + query, block.rows, block.columns);
    float total = 0;
    for (int64_t key = 0; key < block.rows; ++key)
      total += exp_nonpositive(scale * (scores[key * block.columns + query] - largest));
    log_sums[query] = scale * largest + logf(total);
  }
};

struct ToWeights {
  float* scores;
  const float* log_sums;
  int64_t queries;
  float scale;
  DYSEG_HD void operator()(int64_t key, int64_t query) const {
    float& score = scores[key * queries + query];
    score = exp_nonpositive(scale * score - log_sums[query]);
  }
};

struct DotRows {
  const float *a, *b;
  float* dots;
  int64_t pitch, depth;
  DYSEG_HD void operator()(int64_t row) const {
    float total = 0;
    for (int64_t c = 0; c < depth; ++c) total += a[row * pitch + c] * b[row * pitch + c];
    dots[row] = total;
  }
};

struct ToSlopes {
  float* slopes;
  const float *weights, *expected;
  int64_t queries;
  float scale;
  DYSEG_HD void operator()(int64_t key, int64_t query) const {
    const int64_t i = key * queries + query;
    slopes[i] = scale * weights[i] * (slopes[i] - expected[query]);
  }
};

/// One head of one image, by matrix products on blocks of bounded size.
class HeadByProducts {
 public:
  HeadByProducts(const Attention& a, int64_t image, int64_t head) : a_(a), image_(image), head_(head) {}

  void forward() const {
    for (const Range queries : blocks(a_.queries(), a_.keys())) {
      const Tensor scores = products(a_.k, all_keys(), a_.q, queries);
      for_each(device(), scores.size(1),
               FindLogSum{scores.data(),
                          a_.log_sums.mutable_data() + first_log_sum() + queries.begin,
                          {scores.size(0), scores.size(1)},
                          a_.scale});
      gemm(Matrix::over(to_weights(scores, queries)).transpose(), rows(a_.v, all_keys()), rows(a_.y, queries));
    }
  }

  /// Each gradient is a sum along one side of the scores, so it takes blocks that are whole on that side.
  void backward() const {
    const Tensor expected = empty({a_.queries()}, device());
    for_each(device(), a_.queries(),
             DotRows{rows(a_.y, all_queries()).data(), rows(a_.dy, all_queries()).data(), expected.mutable_data(),
                     a_.q.size(1), a_.depth()});
    const std::vector<Range> by_keys = blocks(a_.keys(), a_.queries());
    const auto find_dq = [&](const Tensor& slopes, Range queries) {
      gemm(Matrix::over(slopes).transpose(), rows(a_.k, all_keys()), rows(a_.dq, queries));
    };
    for (const Range keys : by_keys) {
      const auto [weights, slopes] = weights_and_slopes(keys, all_queries(), expected);
      gemm(Matrix::over(weights), rows(a_.dy, all_queries()), rows(a_.dv, keys));
      gemm(Matrix::over(slopes), rows(a_.q, all_queries()), rows(a_.dk, keys));
      if (by_keys.size() == 1) return find_dq(slopes, all_queries());
    }
    for (const Range queries : blocks(a_.queries(), a_.keys()))
      find_dq(weights_and_slopes(all_keys(), queries, expected).second, queries);
  }

 private:
  static std::vector<Range> blocks(int64_t count, int64_t other_side) {
    constexpr int64_t kMostScores = 1 << 21;
    const int64_t step = std::max<int64_t>(kMostScores / other_side, 1);
    std::vector<Range> all;
    for (int64_t first = 0; first < count; first += step) all.push_back({first, std::min(first + step, count)});
    return all;
  }

  Device device() const { return a_.q.device(); }
  Range all_keys() const { return {0, a_.keys()}; }
  Range all_queries() const { return {0, a_.queries()}; }
  int64_t first_log_sum() const { return (image_ * a_.heads() + head_) * a_.queries(); }
  void gemm(const Matrix& a, const Matrix& b, const Matrix& product) const { backend(device()).gemm(a, b, product); }

  Matrix rows(const Tensor& x, Range tokens) const {
    return Matrix::over(x)
        .with_rows(image_ * x.plane().area() + tokens.begin, tokens.end - tokens.begin)
        .with_columns(head_ * a_.depth(), a_.depth());
  }

  Tensor products(const Tensor& by_key, Range keys, const Tensor& by_query, Range queries) const {
    Tensor block = empty({keys.end - keys.begin, queries.end - queries.begin}, device());
    gemm(rows(by_key, keys), rows(by_query, queries).transpose(), Matrix::over(block));
    return block;
  }

  Tensor to_weights(const Tensor& scores, Range queries) const {
    for_each(device(), {scores.size(0), scores.size(1)},
             ToWeights{scores.mutable_data(), a_.log_sums.data() + first_log_sum() + queries.begin, scores.size(1),
                       a_.scale});
    return scores;
  }

  std::pair<Tensor, Tensor> weights_and_slopes(Range keys, Range queries, const Tensor& expected) const {
    const Tensor weights = to_weights(products(a_.k, keys, a_.q, queries), queries);
    const Tensor slopes = products(a_.v, keys, a_.dy, queries);
    for_each(
        device(), {slopes.size(0), slopes.size(1)},
        ToSlopes{slopes.mutable_data(), weights.data(), expected.data() + queries.begin, slopes.size(1), a_.scale});
    return {weights, slopes};
  }

  const Attention& a_;
  int64_t image_, head_;
};

void attend(Attention& a) {
  if (backend(a.q.device()).attend(a)) return;
  if (is_bfloat16(a.q)) {
    Attention wide = a;
    for (Tensor* x : {&wide.q, &wide.k, &wide.v, &wide.y, &wide.dy, &wide.dq, &wide.dk, &wide.dv}) {
      if (x->defined()) *x = converted_values(*x, DType::Float32);
    }
    attend(wide);
    using Results = std::vector<Tensor Attention::*>;
    for (const auto result :
         a.dy.defined() ? Results{&Attention::dq, &Attention::dk, &Attention::dv} : Results{&Attention::y})
      a.*result = converted_values(wide.*result, DType::BFloat16);
    return;
  }
  for (int64_t i = 0; i < a.q.size(0) * a.heads(); ++i) {
    const HeadByProducts head(a, i / a.heads(), i % a.heads());
    a.dy.defined() ? head.backward() : head.forward();
  }
}

std::string attention_form(const OpCall& call, OnnxWriter& out) {
  const int64_t heads = call.attributes.integer("heads");
  const auto by_head = [&](size_t input) {  // [N, heads, depth, tokens]
    const Shape& x = call.inputs[input];
    const Integers shape{out.has_fixed_size ? x[0] : 0, heads, x[1] / heads, out.has_fixed_size ? x[2] * x[3] : -1};
    return out.node("Reshape", {out.inputs[input], out.integers(shape)});
  };
  const auto transposed = [&](const std::string& x) {
    return out.node("Transpose", {x}, {{"perm", Integers{0, 1, 3, 2}}});
  };
  const std::string queries = transposed(out.node("Mul", {by_head(0), out.number(call.attributes.number("scale"))}));
  const std::string weights = out.node("Softmax", {out.node("MatMul", {queries, by_head(1)})}, {{"axis", 3L}});
  const std::string mixed = transposed(out.node("MatMul", {weights, transposed(by_head(2))}));
  return out.node("Reshape", {mixed, out.extents(out.inputs[0], {0, 1, 2, 3})});
}

Array exact_attention(const Arrays& in, const Attributes& a) {
  const Shape& keys = in[1].shape;
  const int64_t depth = keys[1] / a.integer("heads");
  const double scale = a.number("scale");
  Array y(in[0].shape);
  exact::visit(y.shape.with(1, a.integer("heads")), [&](const Index& query) {
    const int64_t first = query[1] * depth;
    const auto at = [&](const Index& token, int64_t c) { return Index{query[0], first + c, token[2], token[3]}; };
    double total = 0;
    exact::visit({1, 1, keys[2], keys[3]}, [&](const Index& key) {
      double score = 0;
      for (int64_t c = 0; c < depth; ++c) score += in[0].at(at(query, c)) * in[1].at(at(key, c));
      const double weight = std::exp(scale * score);
      total += weight;
      for (int64_t c = 0; c < depth; ++c) y.values[y.offset(at(query, c))] += weight * in[2].at(at(key, c));
    });
    for (int64_t c = 0; c < depth; ++c) y.values[y.offset(at(query, c))] /= total;
  });
  return y;
}

OpCases attention_cases() {
  OpCases cases;
  const auto add = [&](const Shape& q, Size2 keys, int64_t heads, float scale) {
    cases.push_back({{{q}, {with_plane(q, keys)}, {with_plane(q, keys)}}, {{"heads", heads}, {"scale", scale}}});
  };
  add({2, 12, 3, 6}, {2, 3}, 3, 0.5F);
  add({1, 38, 2, 3}, {1, 17}, 2, 0.25F);
  add({2, 32, 5, 7}, {3, 11}, 2, 0.25F);  // cuDNN fuses heads whose depth is a multiple of 8.
  add({1, 3, 2, 1}, {270, 1}, 1, 1);
  add({1, 2, 1, 270}, {2, 2}, 1, 1);
  return cases;
}

const DescribedOp kAttention({
    .name = "attention",
    .run = [](const Tensors& in,
              const Attributes& a) { return attention(in[0], in[1], in[2], a.integer("heads"), a.real("scale")); },
    .reach = Reach::global,
    .onnx = attention_form,
    .cost = [](const OpCall& call) { return 2 * attended_keys(call); },
    .cases = attention_cases,
    .reference = exact_attention,
});

}  // namespace

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, int64_t heads, float scale) {
  if (is_bfloat16(q) != is_bfloat16(k) || is_bfloat16(q) != is_bfloat16(v))
    return attention(to_float32(q), to_float32(k), to_float32(v), heads, scale);
  for (const Tensor& x : {q, k, v}) check_feature_map(x);
  DYSEG_CHECK(heads > 0 && q.size(1) % heads == 0 && scale >= 0 && k.shape() == v.shape() &&
                  with_plane(q.shape(), k.plane()) == k.shape(),
              "attention: {} heads and a scale of {} do not suit queries {}, keys {} and values {}", heads, scale,
              q.shape(), k.shape(), v.shape());
  if (scale == 0) scale = std::sqrt(static_cast<float>(heads) / static_cast<float>(q.size(1)));
  const Op op(kAttention, {q, k, v}, {{"heads", heads}, {"scale", scale}});
  const Tensor log_sums = empty({q.size(0), heads, q.plane().area()}, q.device());
  Attention forward{q, k, v, empty_like(q), log_sums, scale};
  attend(forward);
  const Tensor& y = forward.y;
  return op.record(
      y, [q = save(q), k = save(k), v = save(v), y = save(y), log_sums, scale](const Tensor& dy, Grads& grads) {
        const auto zeros_for = [&](const Saved& x) { return zeros(x.get().shape(), dy.device(), dy.dtype()); };
        Attention a{q.get(), k.get(), v.get(), y.get(), log_sums, scale, dy, zeros_for(q), zeros_for(k), zeros_for(v)};
        attend(a);
        grads.add(0, std::move(a.dq));
        grads.add(1, std::move(a.dk));
        grads.add(2, std::move(a.dv));
      });
}

int64_t attended_keys(const OpCall& call) { return call.op == &kAttention ? plane_of(call.inputs[1]).area() : 0; }

}  // namespace dyseg
