// Which way a convolution takes. The rule reads only the shapes, the type and the processor, so that runs repeat.
#include <dyseg/framework/cpu/backend.h>
#include <dyseg/framework/cpu/bf16_engine.h>
#include <dyseg/framework/cpu/convolutions.h>
#include <dyseg/framework/cpu/products/gemm.h>
#include <dyseg/framework/cpu/products/pair_gemm.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/launch.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/op.h>

namespace dyseg::cpu {
namespace {

using Pass = Convolution::Pass;

enum class Way { Winograd, Pointwise, Patches, Depthwise, OneDnn, OneDnnInFloat32 };

// Winograd's products stay float32, because its transforms would magnify the rounding.
Way way_in_bf16(const Convolution& c, Pass pass) {
  if (PlainOps::active() || c.groups > 1) return Way::OneDnnInFloat32;
  // Version 2.6 gets wrong some data gradients with odd channels, and weight gradients that are no matrix product.
  const bool suits_onednn = (c.w[0] | c.w[1]) % 2 == 0 && (pass != Pass::WeightGradient || is_pointwise(c));
  const bool has_tiles = bf16_engine() == Bf16Engine::Tiles;
  if (has_tiles && suits_onednn) return Way::OneDnn;
  if (winograd_gain(c) > (has_tiles ? 1 : 2)) return Way::Winograd;
  if (is_pointwise(c)) return Way::Pointwise;
  if (pass != Pass::DataGradient) return Way::Patches;
  return suits_onednn ? Way::OneDnn : Way::OneDnnInFloat32;
}

Way way_of(const Convolution& c, Pass pass, DType dtype) {
  if (!PlainOps::active() && is_depthwise(c)) return Way::Depthwise;
  if (dtype == DType::BFloat16) return way_in_bf16(c, pass);
  if (PlainOps::active() || c.groups > 1) return Way::OneDnn;
  if (winograd_gain(c) > 1) return Way::Winograd;
  if (is_pointwise(c)) return Way::Pointwise;
  return pass == Pass::Forward ? Way::Patches : Way::OneDnn;
}

void convolve_in_float32(const Convolution& c, Pass pass, const Tensor& x, const Tensor& w, const Tensor& y,
                         const Epilogue& epilogue) {
  const Tensor& result = pass == Pass::Forward ? y : x;
  const auto widened = [](const Tensor& map, bool is_read) {
    return is_read ? converted_values(map, DType::Float32) : empty(map.shape(), map.device());
  };
  const Tensor wide_x = widened(x, pass != Pass::DataGradient);
  const Tensor wide_y = widened(y, pass != Pass::Forward);
  convolve_by_onednn(c, pass, wide_x, w, wide_y, {});
  if (pass == Pass::WeightGradient) return;
  const Finish finish = finish_of(epilogue, result.size(1));
  const float* const sums = (pass == Pass::Forward ? wide_y : wide_x).data();
  const int64_t channels = result.size(1);
  parallel_for(result.count() / channels, channels, [&, values = result.mutable_raw()](int64_t begin, int64_t end) {
    for (int64_t p = begin; p < end; p += kPanel)
      bf16_kernels().maps.finish(
          finish, {sums + p * channels, channels, values, channels, p, std::min(kPanel, end - p), 0, channels});
  });
}

void convolve_by_patches(const Patches& x, Pass pass, const Matrix& w, const Matrix& y, const Epilogue& epilogue) {
  if (pass == Pass::Forward) return blocked_gemm(x, w.transpose(), y, epilogue);
  multiply_in_pairs(y.transpose(), x, w);
}

void convolve_pointwise(Pass pass, const Matrix& x, const Matrix& w, const Matrix& y, const Epilogue& epilogue) {
  if (pass == Pass::Forward) return blocked_gemm(x, w.transpose(), y, epilogue);
  if (pass == Pass::DataGradient) return blocked_gemm(y, w, x, epilogue);
  blocked_gemm(y.transpose(), x, w);
}

}  // namespace

bool CpuBackend::skips_extra_channels(const Convolution& convolution) const {
  return std::ranges::all_of(std::array{Pass::Forward, Pass::DataGradient}, [&](Pass pass) {
    const Way way = way_of(convolution, pass, convolution_type());
    return way == Way::Winograd || (way == Way::OneDnn && precision_ == Precision::Bf16);
  });
}

bool CpuBackend::applies_curves(const Convolution& convolution) const {
  const Way way = way_of(convolution, Pass::Forward, convolution_type());
  return way == Way::OneDnn ? precision_ == Precision::Bf16 : way != Way::Winograd;
}

size_t CpuBackend::workspace_bytes(const Convolution& convolution, Pass pass) const {
  const Way way = way_of(convolution, pass, convolution_type());
  if (way == Way::Winograd) return winograd_workspace_bytes(convolution, pass);
  constexpr size_t kPerThread = size_t{2} << 20;  // Packed operands and partial sums.
  const size_t packed = thread_count() * kPerThread;
  if (way == Way::OneDnn) return packed + onednn_workspace_bytes(convolution, pass, convolution_type());
  if (way == Way::OneDnnInFloat32)
    return packed + onednn_workspace_bytes(convolution, pass, DType::Float32) +
           (convolution.x.count() + convolution.y.count()) * sizeof(float);
  return packed + (way == Way::Depthwise ? depthwise_workspace_bytes(convolution, pass, convolution_type()) : 0);
}

void CpuBackend::convolve(const Convolution& convolution, Pass pass, const Tensor& x, const Tensor& w, const Tensor& y,
                          const Epilogue& epilogue) {
  if (epilogue.addend.defined() && epilogue.addend.dtype() != x.dtype()) {
    convolve(convolution, pass, x, w, y, {});
    return epilogue.apply(pass == Pass::Forward ? y : x);
  }
  switch (way_of(convolution, pass, x.dtype())) {
    case Way::Winograd:
      return convolve_by_winograd(convolution, pass, x, w, y, epilogue);
    case Way::Pointwise:
      return convolve_pointwise(pass, Matrix::over(x), Matrix::over(w), Matrix::over(y), epilogue);
    case Way::Patches:
      return convolve_by_patches({convolution, x}, pass, Matrix::over(w, w.shape().stride(0)), Matrix::over(y),
                                 epilogue);
    case Way::Depthwise:
      return convolve_depthwise(convolution, pass, x, w, y, epilogue);
    case Way::OneDnn:
      return convolve_by_onednn(convolution, pass, x, w, y, epilogue);
    case Way::OneDnnInFloat32:
      return convolve_in_float32(convolution, pass, x, w, y, epilogue);
  }
}

}  // namespace dyseg::cpu
