// Our use of oneDNN, and the one place that knows how its versions 2 and 3 differ.
#pragma once

#include <unordered_map>

#include <oneapi/dnnl/dnnl.hpp>

#include <dyseg/framework/tensor.h>

namespace dyseg::cpu {

using Layout = dnnl::memory::desc;
using Arguments = std::unordered_map<int, dnnl::memory>;

/// Each plan holds generated code, which no allocator counts, and each new image size needs new plans.
constexpr int kPlanCacheSize = 96;

const dnnl::engine& engine();
/// Asks for workspace from our allocator.
dnnl::primitive_attr own_workspace();

dnnl::memory::data_type type_of(DType dtype);
/// A tensor as we store it.
Layout layout_of(const Shape& shape, DType dtype = DType::Float32);
dnnl::memory wrap(const Layout& layout, const void* address);

/// A primitive and the size of its workspace.
struct Plan {
  explicit Plan(const dnnl::primitive_desc_base& descriptor)
      : primitive(descriptor.get()), workspace(descriptor.scratchpad_desc()) {}
  void run(Arguments arguments) const;

  dnnl::primitive primitive;
  Layout workspace;
};

/// Runs `body`, turning oneDNN's exceptions into errors that name the op and layer.
template <class Body>
void guarded(const Body& body) {
  try {
    body();
  } catch (const dnnl::error& error) {
    fail_in_context(fmt::format("oneDNN {} (status {})", error.what(), static_cast<int>(error.status)));
  }
}

/// The kernels to pass over.
struct Kernels {
  /// The plans of the "brg" kernels hold half a kilobyte for each column of their result, which no allocator counts.
  bool lean = false;
  /// With a stride and less than a vector of channels, those of version 2 write past the end of their workspace.
  bool without_jit_1x1 = false;
};

template <class Descriptor>
Descriptor first_of(Kernels kernels, Descriptor descriptor) {
  const auto is = [&](std::string_view family) {
    return std::string_view(descriptor.impl_info_str()).starts_with(family);
  };
  while (((kernels.lean && is("brg")) || (kernels.without_jit_1x1 && (is("jit_1x1") || is("jit_bf16_1x1")))) &&
         descriptor.next_impl()) {
  }
  return descriptor;
}

#if DNNL_VERSION_MAJOR >= 3
template <class Primitive, class... Args>
auto describe_forward(Kernels kernels, const dnnl::primitive_attr& attributes, const Args&... args) {
  return first_of<typename Primitive::primitive_desc>(kernels, {engine(), args..., attributes});
}
template <class Primitive, class Forward, class... Args>
auto describe_backward(Kernels kernels, const Forward& forward, const Args&... args) {
  return first_of<typename Primitive::primitive_desc>(kernels, {engine(), args..., forward, own_workspace()});
}
#else  // The temporary `desc` must outlive the search.
template <class Primitive, class... Args>
auto describe_forward(Kernels kernels, const dnnl::primitive_attr& attributes, const Args&... args) {
  return first_of<typename Primitive::primitive_desc>(kernels,
                                                      {typename Primitive::desc(args...), attributes, engine()});
}
template <class Primitive, class Forward, class... Args>
auto describe_backward(Kernels kernels, const Forward& forward, const Args&... args) {
  return first_of<typename Primitive::primitive_desc>(
      kernels, {typename Primitive::desc(args...), own_workspace(), engine(), forward});
}
#endif

void append_function(dnnl::post_ops& after, dnnl::algorithm function, float alpha, float beta);

/// Version 2 demands this input and leaves it unread. Version 3 refuses it.
constexpr bool kNormBackwardTakesShift = DNNL_VERSION_MAJOR < 3;

dnnl::batch_normalization_forward::primitive_desc describe_batch_norm(const Layout& data, float epsilon);
dnnl::batch_normalization_backward::primitive_desc describe_batch_norm_backward(const Layout& data, float epsilon);

}  // namespace dyseg::cpu
