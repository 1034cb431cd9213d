#include <cstring>

#include <oneapi/dnnl/dnnl.h>

#include <dyseg/framework/cpu/backend.h>
#include <dyseg/framework/cpu/bf16_engine.h>
#include <dyseg/framework/cpu/products/gemm.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/launch.h>
#include <dyseg/framework/op.h>
#include <dyseg/framework/ranks/transport.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace cpu {

std::string CpuBackend::describe() const {
  const dnnl_version_t* version = dnnl_version();
  return fmt::format("oneDNN {}.{}.{}, {} thread{}", version->major, version->minor, version->patch, thread_count(),
                     thread_count() == 1 ? "" : "s");
}

bool CpuBackend::supports(Precision precision) const {
  return precision == Precision::Fp32 || (precision == Precision::Bf16 && bf16_engine() != Bf16Engine::None);
}

void CpuBackend::configure(const ComputeOptions& options) {
  if (options.precision == Precision::Tf32) throw InputError("--precision tf32 needs a GPU. Use fp32 on this CPU.");
  precision_ = supports(options.precision) ? options.precision : Precision::Fp32;
  if (precision_ != options.precision)
    log_line(LogLevel::OwnWarning,
             "bf16 would gain nothing on this processor, so it computes in fp32. It takes AMX, or the AVX512_BF16 of "
             "AMD's Zen 4 and later.");
}

void CpuBackend::sum_over_ranks(float* values, int64_t count, bool in_background) {
  transport().sum(values, count, in_background);
}

void CpuBackend::finish_sums() { transport().finish_sums(); }

void CpuBackend::copy(void* destination, const void* source, size_t bytes, Transfer /*transfer*/) {
  if (bytes != 0) std::memcpy(destination, source, bytes);
}

// Our own loops: oneDNN's ReLU does not promise to keep a NaN.
void CpuBackend::relu_forward(const Tensor& x, const Tensor& y) {
  for_each(Device::cpu(), x.count(),
           [in = x.data(), out = y.mutable_data()](int64_t i) { out[i] = in[i] < 0 ? 0 : in[i]; });
}

void CpuBackend::relu_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) {
  for_each(Device::cpu(), y.count(), [result = y.data(), in = dy.data(), out = dx.mutable_data()](int64_t i) {
    const float gradient = in[i];
    out[i] = result[i] > 0 ? gradient : 0;
  });
}

void CpuBackend::gemm(const Matrix& a, const Matrix& b, const Matrix& product) {
  if (product.batch() > 1) {
    for (int64_t i = 0; i < product.batch(); ++i) gemm(a.at(i), b.at(i), product.at(i));
    return;
  }
  if (!PlainOps::active() || a.values.dtype() == DType::BFloat16) return blocked_gemm(a, b, product);
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', product.rows, product.columns, a.columns, 1,
                 a.data(), a.pitch, b.data(), b.pitch, 0, product.mutable_data(), product.pitch);
  DYSEG_CHECK(status == dnnl_success, "oneDNN's sgemm failed with status {}", static_cast<int>(status));
}

}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<cpu::CpuBackend>(); }

}  // namespace dyseg
