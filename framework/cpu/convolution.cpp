// Most 3 x 3 convolutions suit Winograd, and depthwise ones have kernels of their own. A 1 x 1 is a matrix product, and
// so is the forward pass of others without groups. oneDNN does the rest: activations stay channels-last, and weights
// are repacked as each primitive prefers.
#include <atomic>
#include <optional>

#include <dyseg/framework/cpu/backend.h>
#include <dyseg/framework/cpu/convolutions.h>
#include <dyseg/framework/cpu/onednn.h>
#include <dyseg/framework/cpu/products/gemm.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/op.h>
#include <dyseg/framework/support/lru_cache.h>

namespace dyseg::cpu {
namespace {

using Pass = Convolution::Pass;
using Dims = dnnl::memory::dims;

constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr int64_t kWide = 2560;  // Columns, beyond which a plan must be lean.

Dims weight_dims(const Convolution& c) {
  if (c.groups == 1) return {c.w.begin(), c.w.end()};
  return {c.groups, c.w[0] / c.groups, c.w[1], c.w[2], c.w[3]};
}

Layout stored_weights(const Convolution& c) {
  if (c.groups == 1) return layout_of(c.w);
  return {weight_dims(c), kFloat, Dims{c.w.count() / c.groups, c.w.stride(0), 1, c.w.stride(2), c.w.stride(3)}};
}

struct ConvolutionPlan {
  ConvolutionPlan(Plan main, const Layout& packed_weights, const Convolution& c, Pass pass)
      : convolve(std::move(main)), stored(stored_weights(c)), packed(packed_weights) {
    if (packed == stored) return;
    const bool unpacks = pass == Pass::WeightGradient;
    repack.emplace(dnnl::reorder::primitive_desc(engine(), unpacks ? packed : stored, engine(),
                                                 unpacks ? stored : packed, own_workspace()));
  }

  Plan convolve;
  Layout stored, packed;
  std::optional<Plan> repack;
};

ConvolutionPlan make_plan(const Convolution& c, Pass pass) {
  const Layout x = layout_of(c.x);
  const Layout y = layout_of(c.y);
  const Layout w(weight_dims(c), kFloat, dnnl::memory::format_tag::any);
  const Dims stride{c.stride.height, c.stride.width};
  const Dims gaps{c.dilation.height - 1, c.dilation.width - 1};
  const Dims padding{c.padding.height, c.padding.width};
  const Dims end_padding{c.end_padding().height, c.end_padding().width};
  const Kernels kernels{.lean = c.x[3] > kWide, .without_jit_1x1 = c.stride != 1 && c.w[1] < 16};
  const auto direct = dnnl::algorithm::convolution_direct;

  const auto forward = describe_forward<dnnl::convolution_forward>(kernels, dnnl::prop_kind::forward_training, direct,
                                                                   x, w, y, stride, gaps, padding, end_padding);
  if (pass == Pass::Forward) return {Plan(forward), forward.weights_desc(), c, pass};
  if (pass == Pass::DataGradient) {
    const auto backward = describe_backward<dnnl::convolution_backward_data>(kernels, forward, direct, x, w, y, stride,
                                                                             gaps, padding, end_padding);
    return {Plan(backward), backward.weights_desc(), c, pass};
  }
  const auto backward = describe_backward<dnnl::convolution_backward_weights>(kernels, forward, direct, x, w, y, stride,
                                                                              gaps, padding, end_padding);
  return {Plan(backward), backward.diff_weights_desc(), c, pass};
}

void run(const ConvolutionPlan& plan, Pass pass, const Tensor& x, const Tensor& w, const Tensor& y) {
  const Tensor buffer =
      plan.repack ? empty({static_cast<int64_t>(plan.packed.get_size())}, Device::cpu(), DType::UInt8) : w;
  const dnnl::memory stored = wrap(plan.stored, w.data());
  const dnnl::memory packed = wrap(plan.packed, buffer.raw());
  const dnnl::memory input = wrap(layout_of(x.shape()), x.data());
  const dnnl::memory output = wrap(layout_of(y.shape()), y.data());

  if (pass == Pass::WeightGradient) {
    plan.convolve.run({{DNNL_ARG_SRC, input}, {DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_DIFF_WEIGHTS, packed}});
    if (plan.repack) plan.repack->run({{DNNL_ARG_FROM, packed}, {DNNL_ARG_TO, stored}});
    return;
  }
  if (plan.repack) plan.repack->run({{DNNL_ARG_FROM, stored}, {DNNL_ARG_TO, packed}});
  const bool forward = pass == Pass::Forward;
  plan.convolve.run({{forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_SRC, input},
                     {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, output},
                     {DNNL_ARG_WEIGHTS, packed}});
}

bool is_pointwise(const Convolution& c) {
  return c.w[2] == 1 && c.w[3] == 1 && c.stride == 1 && c.padding == 0 && c.groups == 1;
}

void convolve_pointwise(Pass pass, const Matrix& x, const Matrix& w, const Matrix& y, const Epilogue& epilogue,
                        Precision precision) {
  if (pass == Pass::Forward) return blocked_gemm(x, w.transpose(), y, epilogue, precision);
  if (pass == Pass::DataGradient) return blocked_gemm(y, w, x, epilogue, precision);
  blocked_gemm(y.transpose(), x, w, {}, precision);
}

}  // namespace

bool CpuBackend::skips_extra_channels(const Convolution& convolution) const {
  return !PlainOps::active() && suits_winograd(convolution);
}

bool CpuBackend::applies_curves(const Convolution& convolution) const {
  return !PlainOps::active() && !suits_winograd(convolution) && (convolution.groups == 1 || is_depthwise(convolution));
}

size_t CpuBackend::workspace_bytes(const Convolution& convolution, Pass pass) const {
  if (suits_winograd(convolution)) return winograd_workspace_bytes(convolution, pass);
  // Packed operands and partial sums. oneDNN also repacks the weights, and each thread sums their gradient apart.
  constexpr size_t kPerThread = size_t{2} << 20;
  const bool is_product = is_pointwise(convolution) || (pass == Pass::Forward && convolution.groups == 1);
  const size_t weights = is_product ? 0 : convolution.w.count() * sizeof(float);
  const size_t repeats = is_depthwise(convolution) ? depthwise_workspace_bytes(convolution) : 0;
  return weights + repeats + thread_count() * (kPerThread + (pass == Pass::WeightGradient ? weights : 0));
}

void CpuBackend::convolve(const Convolution& convolution, Pass pass, const Tensor& x, const Tensor& w, const Tensor& y,
                          const Epilogue& epilogue) {
  if (!PlainOps::active()) {
    if (suits_winograd(convolution)) return convolve_by_winograd(convolution, pass, x, w, y, epilogue);
    if (is_pointwise(convolution))
      return convolve_pointwise(pass, Matrix::over(x), Matrix::over(w), Matrix::over(y), epilogue, precision_);
    if (is_depthwise(convolution)) return convolve_depthwise(convolution, pass, x, w, y, epilogue);
    if (pass == Pass::Forward && convolution.groups == 1)
      return blocked_gemm(Patches(convolution, x), Matrix::over(w, w.shape().stride(0)).transpose(), Matrix::over(y),
                          epilogue);
  }
  // A primitive divides its work among the threads when it is made.
  static LruCache<std::pair<Convolution::Key, int>, ConvolutionPlan> plans(kPlanCacheSize);
  static std::atomic<int64_t> planned_columns = 0;
  constexpr int64_t kMostColumns = 1 << 14;  // 8 MiB of tables. See Kernels.
  if (planned_columns > kMostColumns) {
    plans.clear();
    planned_columns = 0;
  }
  const auto make = [&] {
    if (convolution.x[3] <= kWide) planned_columns += (pass == Pass::Forward ? convolution.y : convolution.x)[3];
    return make_plan(convolution, pass);
  };
  guarded([&] { run(*plans.get({convolution.key(pass), thread_count()}, make), pass, x, w, y); });
  epilogue.apply(pass == Pass::Forward ? y : x);
}

}  // namespace dyseg::cpu
