#include <utility>

#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/cuda/cudnn/attention_graph.h>
#include <dyseg/framework/support/log.h>

// NVIDIA's front end works around a fault of earlier versions, where the keys are no multiple of 128.
#define DYSEG_FIRST_SOUND_ATTENTION 91501

namespace dyseg::cuda {
namespace {

enum Id : uint8_t {
  kQ = 1,
  kK,
  kV,
  kY,
  kDq,
  kDk,
  kDv,
  kDy,
  kLogSums,
  kScale,
  kOne,
  kExpected,
  kDqSums,
  kRealQueries,
  kRealKeys,
  kFirstVirtual
};

#if CUDNN_VERSION >= DYSEG_FIRST_SOUND_ATTENTION
StridedLayout transposed(StridedLayout layout) {
  std::swap(layout.extents[2], layout.extents[3]);
  std::swap(layout.strides[2], layout.strides[3]);
  return layout;
}

/// Every tensor is [images, heads, rows, columns].
class GraphWriter {
 public:
  explicit GraphWriter(const AttentionKind& kind) : kind_(kind) {}

  std::vector<Descriptor> forward() const {
    Descriptor operation(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, by_query(kQ))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, by_key(kK))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, by_key(kV))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, result(kY))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, stored_floats(kLogSums, 1))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, number(kScale));
    if (kind_.is_padded) {
      operation.set(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, counts(kRealQueries))
          .set(CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, counts(kRealKeys));
    }
    return {operation.finalize()};
  }

  // cuDNN has no one operation for it. It knows this pattern, down to the factor of one that stands for dropout's.
  std::vector<Descriptor> backward() {
    const Descriptor q = by_query(kQ);
    const Descriptor dy = result(kDy);
    const StridedLayout by_depth = transposed(of_tokens(kind_.keys, kind_.key_pitch));
    const Descriptor k = describe_tensor(by_depth, DType::BFloat16, kK);
    const Descriptor v = describe_tensor(by_depth, DType::BFloat16, kV);
    const Descriptor scale = number(kScale);

    const Descriptor terms = apply(CUDNN_POINTWISE_MUL, dy, result(kY), passed_on(dense(kind_.depth)));
    const Descriptor expected = apply(CUDNN_POINTWISE_MUL, sum_rows(terms), number(kOne), stored_floats(kExpected, 1));

    Descriptor weights = apply(CUDNN_POINTWISE_MUL, multiply(q, k, scores()), scale, scores());
    weights = apply(CUDNN_POINTWISE_SUB, weights, stored_floats(kLogSums, 1), scores());
    weights = apply(CUDNN_POINTWISE_EXP, weights, std::nullopt, scores());
    multiply(turn_scores(weights), dy, by_key(kDv));

    Descriptor slopes = apply(CUDNN_POINTWISE_SUB, multiply(dy, v, scores()), expected, scores());
    slopes = apply(CUDNN_POINTWISE_MUL, slopes, weights, scores());
    slopes = apply(CUDNN_POINTWISE_MUL, slopes, scale, scores());
    multiply(turn_scores(slopes), q, by_key(kDk));

    const Descriptor keys = view(k, passed_on(of_tokens(kind_.keys, kind_.key_pitch)));
    apply(CUDNN_POINTWISE_IDENTITY, multiply(slopes, keys, stored_floats(kDqSums, kind_.depth)), std::nullopt,
          by_query(kDq));
    return operations_;
  }

 private:
  /// A channels-last feature map has the heads side by side.
  StridedLayout of_tokens(int64_t tokens, int64_t pitch) const {
    return {{kind_.images, kind_.heads, tokens, kind_.depth}, {tokens * pitch, kind_.depth, pitch, 1}};
  }
  /// With a row for each query.
  StridedLayout dense(int64_t columns) const {
    const int64_t of_head = kind_.queries * columns;
    return {{kind_.images, kind_.heads, kind_.queries, columns}, {kind_.heads * of_head, of_head, columns, 1}};
  }

  Descriptor by_query(Id id) const {
    return describe_tensor(of_tokens(kind_.queries, kind_.query_pitch), DType::BFloat16, id);
  }
  Descriptor by_key(Id id) const {
    return describe_tensor(of_tokens(kind_.keys, kind_.key_pitch), DType::BFloat16, id);
  }
  Descriptor result(Id id) const {
    return describe_tensor(of_tokens(kind_.queries, kind_.heads * kind_.depth), DType::BFloat16, id);
  }
  Descriptor counts(Id id) const { return describe_tensor({{kind_.images, 1, 1, 1}, {1, 1, 1, 1}}, DType::Int32, id); }
  Descriptor stored_floats(Id id, int64_t columns) const { return describe_tensor(dense(columns), DType::Float32, id); }
  static Descriptor number(Id id) {
    return describe_tensor({{1, 1, 1, 1}, {1, 1, 1, 1}}, DType::Float32, id, Held::ByValue);
  }
  Descriptor passed_on(const StridedLayout& layout, DType dtype = DType::Float32) {
    return describe_tensor(layout, dtype, next_id_++, Held::Virtual);
  }
  Descriptor scores() { return passed_on(dense(kind_.keys)); }

  // Each of these adds an operation, and returns its result.

  Descriptor apply(cudnnPointwiseMode_t mode, const Descriptor& x, const std::optional<Descriptor>& second,
                   Descriptor y) {
    operations_.push_back(describe_pointwise(mode, x, second, y));
    return y;
  }

  Descriptor multiply(const Descriptor& a, const Descriptor& b, Descriptor product) {
    Descriptor how(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    how.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT).finalize();
    operations_.emplace_back(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, how)
        .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a)
        .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b)
        .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, product)
        .finalize();
    return product;
  }

  Descriptor sum_rows(const Descriptor& x) {
    Descriptor how(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    how.set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, CUDNN_REDUCE_TENSOR_ADD)
        .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finalize();
    Descriptor sums = passed_on(dense(1));
    operations_.emplace_back(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, how)
        .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, sums)
        .finalize();
    return sums;
  }

  Descriptor view(const Descriptor& x, Descriptor as) {
    operations_.emplace_back(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, as)
        .finalize();
    return as;
  }

  Descriptor turn_scores(const Descriptor& x) {
    return view(x, passed_on(transposed(dense(kind_.keys)), DType::BFloat16));
  }

  AttentionKind kind_;
  std::vector<Descriptor> operations_;
  int64_t next_id_ = kFirstVirtual;
};

bool is_supported(const AttentionKind& kind) {
  return DYSEG_LOADED(Cudnn, cudnnGetVersion)() >= DYSEG_FIRST_SOUND_ATTENTION && kind.queries > 1 && kind.keys > 1;
}
#endif

const void* read(const Attention::Channels& x) { return x.tensor.data<BFloat16>() + x.first; }
const void* written(const Attention::Channels& x) { return x.tensor.mutable_data<BFloat16>() + x.first; }

}  // namespace

std::optional<Descriptor> describe_graph([[maybe_unused]] const AttentionKind& kind,
                                         [[maybe_unused]] cudnnHandle_t handle) {
#if CUDNN_VERSION >= DYSEG_FIRST_SOUND_ATTENTION
  if (is_supported(kind)) {
    GraphWriter writer(kind);
    return describe_operations(kind.is_backward ? writer.backward() : writer.forward(), handle);
  }
#endif
  return std::nullopt;
}

AttentionOperands::AttentionOperands(const Attention& a)
    : addresses_{{kQ, read(a.q)}, {kK, read(a.k)}, {kV, read(a.v)}, {kScale, &a.scale}} {
  if (a.real_keys.defined()) addresses_.insert({{kRealQueries, a.real_queries.raw()}, {kRealKeys, a.real_keys.raw()}});
  if (!a.is_backward()) {
    addresses_.insert({{kY, a.y.mutable_raw()}, {kLogSums, a.log_sums.mutable_raw()}});
    return;
  }
  static constexpr float kNumberOne = 1;
  expected_ = empty_like(a.log_sums);
  dq_sums_ = empty(a.y.shape(), a.y.device());
  addresses_.insert({{kY, a.y.raw()},
                     {kLogSums, a.log_sums.raw()},
                     {kDy, a.dy.raw()},
                     {kDq, written(a.dq)},
                     {kDk, written(a.dk)},
                     {kDv, written(a.dv)},
                     {kOne, &kNumberOne},
                     {kExpected, expected_.mutable_raw()},
                     {kDqSums, dq_sums_.mutable_raw()}});
}

std::optional<AttentionPlans::Plan> AttentionPlans::make_plan(const Attention& attention, cudnnHandle_t handle) {
  const std::optional<Descriptor> graph = describe_graph(AttentionKind::of(attention), handle);
  if (!graph) return std::nullopt;
  constexpr size_t kMostTries = 3;
  const auto configs = allowed_configs(*graph, CUDNN_HEUR_MODE_A, Engines::All, {Precision::Bf16}, {handle});
  for (size_t rank = 0; rank < std::min(configs.size(), kMostTries); ++rank) {
    const auto plan = try_plan(configs[rank], {handle});
    if (plan && workspace_bytes_of(*plan) <= attention.most_workspace_bytes()) return Plan{*graph, *plan};
  }
  return std::nullopt;
}

bool AttentionPlans::run(const Attention& attention, cudnnHandle_t handle) {
  const AttentionKind kind = AttentionKind::of(attention);
  if (!plans_.contains(kind)) {
    const bool has_engine = plans_.emplace(kind, make_plan(attention, handle)).first->second.has_value();
    if (!has_engine && !std::exchange(has_told_, true)) {
      log_info(
          "cuDNN has no fused attention for {} queries and {} keys of depth {}, so it runs as matrix products. It "
          "needs cuDNN 9.15.1 with NVRTC, and more than one of each.",
          kind.queries, kind.keys, kind.depth);
    }
  }
  const std::optional<Plan>& found = plans_.at(kind);
  if (!found) return false;
  const AttentionOperands operands(attention);
  const Tensor workspace =
      empty({std::max<int64_t>(workspace_bytes_of(found->plan), 1)}, attention.y.device(), DType::UInt8);
  DYSEG_CUDNN(cudnnBackendExecute, handle, found->plan.get(),
              describe_addresses(operands.addresses(), workspace).get());
  LaunchCounter::note_product();
  return true;
}

}  // namespace dyseg::cuda
