// cuBLAS's column-major SGEMM.
#include <vector>

#include <cublas_v2.h>
#include <dnnl.h>

#include "stand_in.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cublasContext {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  bool tf32 = false;
};

namespace {

template <class Body>
cublasStatus_t call(const Body& body) {
  return checked(CUBLAS_STATUS_INVALID_VALUE, body);
}

void require_matrix(const float* values, bool transposed, int64_t rows, int64_t columns, int64_t pitch) {
  if (transposed) std::swap(rows, columns);
  require(rows > 0 && columns > 0 && pitch >= rows, "a leading dimension is too small");
  require_device_memory(values, ((columns - 1) * pitch + rows) * sizeof(float), sizeof(float));
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return last_refusal().c_str(); }
cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return call([&] { *handle = new cublasContext; });
}
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return call([&] { *handle = {stream, nullptr, handle->tf32}; });
}
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return call([&] { handle->tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH; });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  return call([&] {
    require_device_memory(workspace, bytes, 256);
    handle->workspace = workspace;
  });
}

cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
                              int m, int n, int k, const float* alpha, const float* a, int a_pitch, const float* b,
                              int b_pitch, const float* beta, float* c, int c_pitch) {
  return call([&] {
    require(handle->workspace != nullptr, "cuBLAS would allocate a workspace that the limit does not count");
    require_matrix(a, a_operation != CUBLAS_OP_N, m, k, a_pitch);
    require_matrix(b, b_operation != CUBLAS_OP_N, k, n, b_pitch);
    require_matrix(c, false, m, n, c_pitch);
    enqueue(handle->stream, [=, alpha = *alpha, beta = *beta, tf32 = handle->tf32] {
      const auto dense = [&](const float* values, cublasOperation_t operation, int64_t pitch, int64_t rows,
                             int64_t columns) {
        std::vector<float> by_column(rows * columns);
        for (int64_t i = 0; i < rows * columns; ++i) {
          const float value =
              operation == CUBLAS_OP_N ? values[i / rows * pitch + i % rows] : values[i % rows * pitch + i / rows];
          by_column[i] = tf32 ? rounded_to_tf32(value) : value;
        }
        return by_column;
      };
      std::vector<float> product(int64_t{m} * n);
      dnnl_sgemm('N', 'N', n, m, k, 1, dense(b, b_operation, b_pitch, k, n).data(), k,
                 dense(a, a_operation, a_pitch, m, k).data(), m, 0, product.data(), m);
      for (int64_t cell = 0; cell < int64_t{m} * n; ++cell) {
        float& result = c[cell / m * c_pitch + cell % m];
        result = alpha * product[cell] + (beta == 0 ? 0 : beta * result);
      }
    });
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
