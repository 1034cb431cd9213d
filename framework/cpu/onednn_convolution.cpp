// Activations stay channels-last, and weights are repacked as each primitive prefers.
#include <atomic>
#include <optional>

#include <dyseg/framework/backend/kept_weights.h>
#include <dyseg/framework/cpu/convolutions.h>
#include <dyseg/framework/cpu/onednn.h>
#include <dyseg/framework/launch.h>
#include <dyseg/framework/support/lru_cache.h>

namespace dyseg::cpu {
namespace {

using Pass = Convolution::Pass;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr int64_t kWide = 2560;  // Columns, beyond which a plan must be lean.

/// All that a primitive is made from.
struct Request {
  /// A primitive divides its work among the threads when it is made.
  std::vector<int64_t> key() const {
    const Convolution::Key shapes = c.key(pass);
    std::vector<int64_t> all(shapes.begin(), shapes.end());
    all.insert(all.end(), {thread_count(), static_cast<int64_t>(dtype), fusion.shifts, fusion.adds, fusion.relu,
                           static_cast<int64_t>(curve)});
    return all;
  }
  /// That is faster than oneDNN's own weight gradient, and needs next to no workspace.
  bool is_product() const { return pass == Pass::WeightGradient && dtype == DType::BFloat16; }

  Convolution c;
  Pass pass;
  DType dtype;
  Fusion fusion = {};
  Curve curve = Curve::None;
};

Dims weight_dims(const Convolution& c) {
  if (c.groups == 1) return {c.w.begin(), c.w.end()};
  return {c.groups, c.w[0] / c.groups, c.w[1], c.w[2], c.w[3]};
}

Layout stored_weights(const Convolution& c) {
  if (c.groups == 1) return layout_of(c.w);
  return {weight_dims(c), kFloat, Dims{c.w.count() / c.groups, c.w.stride(0), 1, c.w.stride(2), c.w.stride(3)}};
}

dnnl::primitive_attr attributes_of(const Request& r) {
  using enum dnnl::algorithm;
  dnnl::post_ops after;
  if (r.fusion.adds) after.append_sum(1);
  if (r.fusion.relu) append_function(after, eltwise_relu, 0, 0);
  if (r.curve == Curve::Relu6) append_function(after, eltwise_clip, 0, 6);
  if (r.curve == Curve::HardSwish) append_function(after, eltwise_hardswish, 1.0F / 6, 0.5F);
  if (r.curve == Curve::Gelu) append_function(after, eltwise_gelu_erf, 0, 0);
  dnnl::primitive_attr attributes = own_workspace();
  attributes.set_post_ops(after);
  return attributes;
}

/// A primitive before its code is made, and the layouts that it takes.
struct Description {
  dnnl::primitive_desc_base primitive;
  Layout x, y, stored, packed;
};

Description describe_product(const Convolution& c) {
  const int64_t pixels = c.x.count() / c.x[1];
  const Layout x({pixels, c.x[1]}, type_of(DType::BFloat16), Tag::ab);
  const Layout y({c.y[1], pixels}, type_of(DType::BFloat16), Tag::ba);
  const Layout w({c.y[1], c.x[1]}, kFloat, Tag::ab);
  return {describe_forward<dnnl::matmul>({}, own_workspace(), y, x, w), x, y, w, w};
}

Description describe(const Request& r) {
  const Convolution& c = r.c;
  if (r.is_product()) return describe_product(c);
  const Layout x = layout_of(c.x, r.dtype);
  const Layout y = layout_of(c.y, r.dtype);
  const Layout w(weight_dims(c), type_of(r.dtype), Tag::any);
  const Layout shift = r.fusion.shifts ? layout_of({c.y[1]}) : Layout();
  const Dims stride{c.stride.height, c.stride.width};
  const Dims gaps{c.dilation.height - 1, c.dilation.width - 1};
  const Dims padding{c.padding.height, c.padding.width};
  const Dims end_padding{c.end_padding().height, c.end_padding().width};
  const Kernels kernels{.lean = c.x[3] > kWide, .without_jit_1x1 = c.stride != 1 && c.w[1] < 16};
  const auto direct = dnnl::algorithm::convolution_direct;

  const auto forward =
      describe_forward<dnnl::convolution_forward>(kernels, attributes_of(r), dnnl::prop_kind::forward_training, direct,
                                                  x, w, shift, y, stride, gaps, padding, end_padding);
  if (r.pass == Pass::Forward) return {forward, x, y, stored_weights(c), forward.weights_desc()};
  if (r.pass == Pass::DataGradient) {
    const auto backward = describe_backward<dnnl::convolution_backward_data>(kernels, forward, direct, x, w, y, stride,
                                                                             gaps, padding, end_padding);
    return {backward, x, y, stored_weights(c), backward.weights_desc()};
  }
  const auto backward = describe_backward<dnnl::convolution_backward_weights>(kernels, forward, direct, x, w, y, stride,
                                                                              gaps, padding, end_padding);
  return {backward, x, y, stored_weights(c), backward.diff_weights_desc()};
}

struct ConvolutionPlan : Description {
  explicit ConvolutionPlan(const Request& r) : Description(describe(r)), convolve(primitive) {
    if (packed == stored) return;
    const bool unpacks = r.pass == Pass::WeightGradient;
    repack.emplace(dnnl::reorder::primitive_desc(engine(), unpacks ? packed : stored, engine(),
                                                 unpacks ? stored : packed, own_workspace()));
  }

  Tensor packed_buffer() const { return empty({static_cast<int64_t>(packed.get_size())}, Device::cpu(), DType::UInt8); }

  Plan convolve;
  std::optional<Plan> repack;
};

auto plan_for(const Request& r) {
  static LruCache<std::vector<int64_t>, ConvolutionPlan> plans(kPlanCacheSize);
  static std::atomic<int64_t> planned_columns = 0;
  constexpr int64_t kMostColumns = 1 << 14;  // 8 MiB of tables. See Kernels.
  if (planned_columns > kMostColumns) {
    plans.clear();
    planned_columns = 0;
  }
  return plans.get(r.key(), [&] {
    if (r.c.x[3] <= kWide) planned_columns += (r.pass == Pass::Forward ? r.c.y : r.c.x)[3];
    return ConvolutionPlan(r);
  });
}

/// The input channels that `shape` has, times the scale of each filter.
Tensor scaled_filters(const Tensor& w, const Shape& shape, const Tensor& scale) {
  if (w.shape() == shape && !scale.defined()) return w;
  Tensor scaled = empty(shape, Device::cpu());
  const Tensor factors = scale.defined() ? scale : full({shape[0]}, 1, Device::cpu());
  for_each(Device::cpu(), pixels_and_channels(scaled),
           [from = w.data(), by_filter = factors.data(), to = scaled.mutable_data(), taps = w.plane().area(),
            pitch = w.size(1), channels = shape[1]](int64_t row, int64_t c) {
             to[row * channels + c] = from[row * pitch + c] * by_filter[row / taps];
           });
  return scaled;
}

Tensor packed_weights(const Request& r, const ConvolutionPlan& plan, const Tensor& w, const Tensor& scale) {
  return KeptWeights::repacked(w, scale, r.key(), [&] {
    Tensor filters = scaled_filters(w, r.c.w, scale);
    if (!plan.repack) return filters;
    Tensor packed = plan.packed_buffer();
    plan.repack->run(
        {{DNNL_ARG_FROM, wrap(plan.stored, filters.raw())}, {DNNL_ARG_TO, wrap(plan.packed, packed.raw())}});
    return packed;
  });
}

void find_weight_gradient(const Request& r, const Tensor& x, const Tensor& dw, const Tensor& dy) {
  const auto plan = plan_for(r);
  const Tensor buffer = plan->repack ? plan->packed_buffer() : dw;
  const dnnl::memory packed = wrap(plan->packed, buffer.raw());
  const dnnl::memory input = wrap(plan->x, x.raw());
  const dnnl::memory output = wrap(plan->y, dy.raw());
  if (r.is_product())
    return plan->convolve.run({{DNNL_ARG_SRC, output}, {DNNL_ARG_WEIGHTS, input}, {DNNL_ARG_DST, packed}});
  plan->convolve.run({{DNNL_ARG_SRC, input}, {DNNL_ARG_DIFF_DST, output}, {DNNL_ARG_DIFF_WEIGHTS, packed}});
  if (plan->repack) plan->repack->run({{DNNL_ARG_FROM, packed}, {DNNL_ARG_TO, wrap(plan->stored, dw.raw())}});
}

/// `fused` is the part of the epilogue that the request names.
void find_map(const Request& r, const Tensor& x, const Tensor& w, const Tensor& y, const Epilogue& fused) {
  const auto plan = plan_for(r);
  const Tensor weights = packed_weights(r, *plan, w, fused.scale);
  const bool forward = r.pass == Pass::Forward;
  Arguments arguments{{forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_SRC, wrap(plan->x, x.raw())},
                      {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, wrap(plan->y, y.raw())},
                      {DNNL_ARG_WEIGHTS, wrap(plan->packed, weights.raw())}};
  if (r.fusion.shifts) arguments.emplace(DNNL_ARG_BIAS, wrap(layout_of(fused.shift.shape()), fused.shift.data()));
  if (r.fusion.adds) {  // Only what the result holds can be added by every engine.
    for_each(Device::cpu(), y.count(),
             [from = fused.addend.data<BFloat16>(), to = y.mutable_data<BFloat16>()](int64_t i) { to[i] = from[i]; });
  }
  plan->convolve.run(std::move(arguments));
}

}  // namespace

size_t onednn_workspace_bytes(const Convolution& convolution, Pass pass, DType dtype) {
  // The weights are repacked, and each thread sums their gradient apart.
  const size_t weights = convolution.w.count() * sizeof(float);
  if (dtype == DType::Float32) return weights * (pass == Pass::WeightGradient ? thread_count() + 1 : 1);
  static LruCache<std::vector<int64_t>, size_t> known(1024);
  const Request request{convolution, pass, dtype};
  return *known.get(request.key(), [&] {
    size_t bytes = 0;
    guarded([&] {
      const Description description = describe(request);
      bytes = description.packed.get_size() + std::max(description.primitive.scratchpad_desc().get_size(), weights);
    });
    return bytes;
  });
}

void convolve_by_onednn(const Convolution& convolution, Pass pass, const Tensor& x, const Tensor& w, const Tensor& y,
                        const Epilogue& epilogue) {
  const bool fuses = pass == Pass::Forward && x.dtype() == DType::BFloat16;
  const Epilogue fused = fuses ? epilogue : Epilogue();
  const Request request{convolution,
                        pass,
                        x.dtype(),
                        {.adds = fused.addend.defined(), .shifts = fused.shift.defined(), .relu = fused.relu},
                        fused.curve};
  guarded([&] {
    pass == Pass::WeightGradient ? find_weight_gradient(request, x, w, y) : find_map(request, x, w, y, fused);
  });
  if (!fuses) epilogue.apply(pass == Pass::Forward ? y : x);
}

}  // namespace dyseg::cpu
