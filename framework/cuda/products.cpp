// Matrix products by cuBLAS, and attention by cuDNN.
#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/cuda/backend.h>
#include <dyseg/framework/replay/live_values.h>

namespace dyseg::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

cudaDataType type_of(const Matrix& m) { return m.values.dtype() == DType::BFloat16 ? CUDA_R_16BF : CUDA_R_32F; }
cublasOperation_t operation_of(const Matrix& m) { return m.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
int64_t bytes_of(const Matrix& m, int64_t elements) {
  return elements * static_cast<int64_t>(size_of(m.values.dtype()));
}
const void* address_of(const Matrix& m, int64_t i) {
  return static_cast<const char*>(m.values.raw()) + bytes_of(m, m.offset_of(i));
}

/// cuBLAS cannot see the addresses in a table, and its tensor cores take them to be aligned.
bool is_aligned(const Matrix& m) {
  return (bytes_of(m, m.offset) | bytes_of(m, m.outer.step) | bytes_of(m, m.inner.step)) % 16 == 0;
}

Tensor table_of(std::initializer_list<Matrix> matrices, Device device) {
  std::vector<const void*> addresses;
  for (const Matrix& m : matrices) {
    for (int64_t i = 0; i < m.batch(); ++i) addresses.push_back(address_of(m, i));
  }
  return live_values(device, addresses.size() * sizeof(void*),
                     [addresses](void* to) { std::ranges::copy(addresses, static_cast<const void**>(to)); });
}

}  // namespace

void CudaBackend::prepare_cublas() {
  constexpr size_t kWorkspaceBytes = 32 << 20;
  if (cublas_workspace_ == nullptr) cublas_workspace_ = allocator_.allocate(kWorkspaceBytes);
  if (cublas_ == nullptr) {
    DYSEG_CUBLAS(cublasCreate_v2, &cublas_);
    DYSEG_CUBLAS(cublasSetMathMode, cublas_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }
  DYSEG_CUBLAS(cublasSetStream_v2, cublas_, activate());  // Resets the workspace, so it comes first.
  DYSEG_CUBLAS(cublasSetWorkspace_v2, cublas_, cublas_workspace_, kWorkspaceBytes);
}

// cuBLAS is column-major, and reads a row-major matrix as its transpose: so it computes (a b)' = b' a'.
void CudaBackend::gemm(const Matrix& a, const Matrix& b, const Matrix& product) {
  const auto lock = use_libraries();
  prepare_cublas();
  void* const result = static_cast<char*>(product.values.mutable_raw()) + bytes_of(product, product.offset);
  const bool is_even = a.even_step() && b.even_step() && product.even_step();
  const bool may_round = is_even || (is_aligned(a) && is_aligned(b) && is_aligned(product));
  DYSEG_CHECK(may_round || type_of(a) == CUDA_R_32F, "this batch of bfloat16 matrices is not aligned");
  const bool in_tf32 = may_round && type_of(a) == CUDA_R_32F && options_.precision != Precision::Fp32;
  const cublasComputeType_t compute = in_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const int64_t batch = product.batch();
  if (is_even) {
    const auto step = [](const Matrix& m) { return m.even_step().value_or(0); };
    DYSEG_CUBLAS(cublasGemmStridedBatchedEx_64, cublas_, operation_of(b), operation_of(a), product.columns,
                 product.rows, a.columns, &kOne, address_of(b, 0), type_of(b), b.pitch, step(b), address_of(a, 0),
                 type_of(a), a.pitch, step(a), &kZero, result, type_of(product), product.pitch, step(product), batch,
                 compute, CUBLAS_GEMM_DEFAULT);
  } else {
    const Tensor table = table_of({b, a, product}, product.values.device());
    void* const* addresses = values_in<void*>(table);
    DYSEG_CUBLAS(cublasGemmBatchedEx_64, cublas_, operation_of(b), operation_of(a), product.columns, product.rows,
                 a.columns, &kOne, addresses, type_of(b), b.pitch, addresses + batch, type_of(a), a.pitch, &kZero,
                 addresses + 2 * batch, type_of(product), product.pitch, batch, compute, CUBLAS_GEMM_DEFAULT);
  }
  LaunchCounter::note_product();
}

bool CudaBackend::attend(const Attention& attention) {
  if (!attention.suits_cudnn(options_)) return false;
  const auto lock = use_libraries();
  return attention_plans_.run(attention, cudnn_);
}

bool CudaBackend::wants_padding(const Attention& attention) {
  const auto lock = use_libraries();
  return attention.suits_cudnn(options_) && attention_plans_.wants_padding(attention);
}

}  // namespace dyseg::cuda
