#include "cudnn_attention.h"

#include <cmath>
#include <numeric>

#include <dnnl.h>

namespace stand_in {
namespace {

using Values = std::vector<float>;

constexpr size_t kOperandsWithoutPadding = 6;

std::vector<Attribute> operands_of(cudnnBackendDescriptorType_t type) {
  if (type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
    return {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
            CUDNN_ATTR_OPERATION_POINTWISE_YDESC};
  if (type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
    return {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC, CUDNN_ATTR_OPERATION_MATMUL_CDESC};
  if (type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
    return {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, CUDNN_ATTR_OPERATION_REDUCTION_YDESC};
  if (type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
    return {CUDNN_ATTR_OPERATION_RESHAPE_XDESC, CUDNN_ATTR_OPERATION_RESHAPE_YDESC};
#if CUDNN_VERSION >= 91501
  if (type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) {
    return {CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC,         CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC,
            CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC,         CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
            CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC,         CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC,
            CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC};
  }
#endif
  return {};
}

/// `b` has a's size, or one number for each row, or one in all.
Values pointwise(cudnnPointwiseMode_t mode, Values a, const Values& b) {
  require(mode == CUDNN_POINTWISE_MUL || mode == CUDNN_POINTWISE_SUB || mode == CUDNN_POINTWISE_EXP ||
              mode == CUDNN_POINTWISE_IDENTITY,
          "this pointwise mode is not supported");
  for (size_t i = 0; i < a.size(); ++i) {
    const float other = b[i / (a.size() / b.size())];
    if (mode == CUDNN_POINTWISE_MUL) a[i] *= other;
    if (mode == CUDNN_POINTWISE_SUB) a[i] -= other;
    if (mode == CUDNN_POINTWISE_EXP) a[i] = std::exp(a[i]);
  }
  return a;
}

/// Of each matrix in `left`, whose rows are as long as right's columns.
Values product(const Values& left, const View& right) {
  const auto [images, heads, depth, columns] = right.extents;
  const int64_t rows = std::ssize(left) / (images * heads * depth);
  const Values all_right = right.load();
  Values result(images * heads * rows * columns);
  for (int64_t i = 0; i < images * heads; ++i) {
    dnnl_sgemm('N', 'N', rows, columns, depth, 1, &left[i * rows * depth], depth, &all_right[i * depth * columns],
               columns, 0, &result[i * rows * columns], columns);
  }
  return result;
}

Values row_sums(const Values& x, int64_t columns) {
  Values sums(x.size() / columns);
  for (size_t i = 0; i < x.size(); ++i) sums[i / columns] += x[i];
  return sums;
}

void attend(const View& q, View k, const View& v, const View& scale, const View& y, const View& log_sums) {
  const int64_t keys = k.extents[2];
  std::swap(k.extents[2], k.extents[3]);
  std::swap(k.strides[2], k.strides[3]);
  const Values scores = pointwise(CUDNN_POINTWISE_MUL, product(q.load(), k), scale.load());
  Values logs;
  for (auto row = scores.begin(); row != scores.end(); row += keys) {
    const float largest = *std::max_element(row, row + keys);
    const auto add = [&](float sum, float score) { return sum + std::exp(score - largest); };
    logs.push_back(largest + std::log(std::accumulate(row, row + keys, 0.0F, add)));
  }
  log_sums.store(logs, 1, 0);
  y.store(product(pointwise(CUDNN_POINTWISE_EXP, pointwise(CUDNN_POINTWISE_SUB, scores, logs), {0}), v), 1, 0);
}

/// The operands are as operands_of() lists them. The last two say how many tokens of each image are no padding.
void attend(const std::vector<View>& operands) {
  constexpr size_t kQueries = kOperandsWithoutPadding, kKeys = kQueries + 1;
  for (int64_t n = 0; n < operands[0].extents[0]; ++n) {
    const auto real = [&](size_t operand, size_t counts) {
      const View& view = operands[operand];
      if (operands.size() == kOperandsWithoutPadding) return view.part(n, view.extents[2]);
      require(operands.at(counts).type == CUDNN_DATA_INT32, "the counts of tokens must be int32");
      return view.part(n, static_cast<const int32_t*>(operands[counts].data)[n]);
    };
    attend(real(0, kQueries), real(1, kKeys), real(2, kKeys), operands[3], real(4, kQueries), real(5, kQueries));
  }
}

}  // namespace

bool Attention::is_meant_by(const Descriptor& graph) {
  return !operands_of(graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS).type).empty();
}

Attention::Attention(const Descriptor& graph) {
  for (const Descriptor* operation : graph.all<Descriptor*>(CUDNN_ATTR_OPERATIONGRAPH_OPS)) read_step(*operation);
}

void Attention::read_step(const Descriptor& operation) {
  Step& step = steps_.emplace_back(Step{operation.type, {}});
  for (const Attribute name : operands_of(operation.type)) {
    const bool is_optional = name == CUDNN_ATTR_OPERATION_POINTWISE_BDESC || step.ids.size() >= kOperandsWithoutPadding;
    if (is_optional && !operation.attributes.contains(name)) continue;
    const Descriptor& tensor = operation.part(name);
    step.ids.push_back(tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
    const Operand operand{view_of(tensor), tensor.one<uint8_t>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0,
                          tensor.one<uint8_t>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0};
    const View& known = operands_.try_emplace(step.ids.back(), operand).first->second.view;
    require(known.extents == operand.view.extents && known.strides == operand.view.strides, "two tensors share an id");
  }
  require(operation.finalized && !step.ids.empty(), "an operation is not finalized, or not supported");
  if (step.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
    step.mode = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                    .one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
}

void Attention::bind(const Descriptor& pack) {
  const auto ids = pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto pointers = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  size_t bound = 0;
  for (auto& [id, operand] : operands_) {
    if (operand.is_virtual) continue;
    const auto place = std::ranges::find(ids, id);
    require(place != ids.end(), "a tensor has no pointer");
    const void* pointer = pointers.at(place - ids.begin());
    if (operand.is_by_value) {
      operand.value = *static_cast<const float*>(pointer);
    } else {
      operand.view = operand.view.bound_to(pointer, 16);
    }
    ++bound;
  }
  require(bound == ids.size(), "a pointer has no tensor");
}

void Attention::run() const {
  log_work(is_backward() ? "attention backward" : "attention forward");
  std::map<int64_t, Values> on_host;
  for (const Step& step : steps_) {
    std::vector<View> views;
    for (const int64_t id : step.ids) {
      const Operand& operand = operands_.at(id);
      View& view = views.emplace_back(operand.view);
      if (view.data == nullptr) view.data = on_host.try_emplace(id, view.span(), operand.value).first->second.data();
    }
    run_step(step, views);
  }
}

void Attention::run_step(const Step& step, const std::vector<View>& operands) {
  const View& x = operands.front();
  const View& y = operands.back();
  switch (step.type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return y.store(pointwise(step.mode, x.load(), operands.size() == 3 ? operands[1].load() : Values{0}), 1, 0);
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return y.store(product(x.load(), operands[1]), 1, 0);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return y.store(row_sums(x.load(), x.extents[3]), 1, 0);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return y.store(View{y.extents, y.strides, x.type, x.data}.load(), 1, 0);
    default:
      return attend(operands);
  }
}

}  // namespace stand_in
