#include <dyseg/framework/cpu/onednn.h>

namespace dyseg::cpu {
namespace {

dnnl::normalization_flags scale_and_shift() {
  return dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
}

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine cpu = [] {
    dnnl::set_primitive_cache_capacity(0);  // It would keep the plans that our own caches let go.
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return cpu;
}

dnnl::primitive_attr own_workspace() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::memory::data_type type_of(DType dtype) {
  return dtype == DType::BFloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

Layout layout_of(const Shape& shape, DType dtype) {
  using Tag = dnnl::memory::format_tag;
  return {dnnl::memory::dims(shape.begin(), shape.end()), type_of(dtype), shape.rank() == 4 ? Tag::nhwc : Tag::a};
}

dnnl::memory wrap(const Layout& layout, const void* address) { return {layout, engine(), const_cast<void*>(address)}; }

void Plan::run(Arguments arguments) const {
  thread_local dnnl::stream stream(engine());
  const Tensor scratch = empty({static_cast<int64_t>(workspace.get_size())}, Device::cpu(), DType::UInt8);
  arguments.emplace(DNNL_ARG_SCRATCHPAD, wrap(workspace, scratch.raw()));
  primitive.execute(stream, arguments);
  stream.wait();
}

void append_function(dnnl::post_ops& after, dnnl::algorithm function, float alpha, float beta) {
#if DNNL_VERSION_MAJOR >= 3
  after.append_eltwise(function, alpha, beta);
#else
  after.append_eltwise(1, function, alpha, beta);
#endif
}

dnnl::batch_normalization_forward::primitive_desc describe_batch_norm(const Layout& data, float epsilon) {
  using Primitive = dnnl::batch_normalization_forward;
#if DNNL_VERSION_MAJOR >= 3
  return describe_forward<Primitive>(Kernels{}, own_workspace(), dnnl::prop_kind::forward_training, data, data, epsilon,
                                     scale_and_shift());
#else
  return describe_forward<Primitive>(Kernels{}, own_workspace(), dnnl::prop_kind::forward_training, data, epsilon,
                                     scale_and_shift());
#endif
}

dnnl::batch_normalization_backward::primitive_desc describe_batch_norm_backward(const Layout& data, float epsilon) {
  using Primitive = dnnl::batch_normalization_backward;
  const auto forward = describe_batch_norm(data, epsilon);
#if DNNL_VERSION_MAJOR >= 3
  return describe_backward<Primitive>(Kernels{}, forward, dnnl::prop_kind::backward, data, data, data, epsilon,
                                      scale_and_shift());
#else
  return describe_backward<Primitive>(Kernels{}, forward, dnnl::prop_kind::backward, data, data, epsilon,
                                      scale_and_shift());
#endif
}

}  // namespace dyseg::cpu
